# shellcheck shell=bash
# What ./dev does alike in a checkout and in a bundle.

PATH+=:/usr/local/cuda/bin

say() {
    echo "dev: $*" >&2
}

fail() {
    say "$@"
    exit 2
}

# Criterion names a skipped test only when verbose, and then also each one that runs and passes.
without_passes() {
    sed -uE '/^([0-9]+: )?\[(RUN |PASS)\]/d'
}

run_demo() { # PROGRAM
    mkdir -p runs
    "$1" demo -o "runs/demo-$(date +%Y%m%d-%H%M%S)"
}

run_pytest() { # PYTHON PROGRAM [PYTEST ARG]...
    ATTNFUZZ=$PWD/$2 ATTNFUZZ_PYTHON=$1 "$1" -m pytest "${@:3}"
}

run_accept() { # PYTHON PROGRAM [PYTEST ARG]...; a path among the ARGs replaces tests/accept
    run_pytest "$1" "$2" -o testpaths=tests/accept -s "${@:3}"
}
