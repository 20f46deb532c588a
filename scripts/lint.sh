# shellcheck shell=bash
# The linters. Clang's are named by version, since each release formats and warns differently.

sources() { # PATTERN...; ends each name with a zero byte
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

lint_clang-format() {
    sources '*.[ch]' '*.cu' '*.cuh' | xargs -0 clang-format-14 --dry-run --Werror --ferror-limit=1
}

lint_ruff() {
    "${venv:?}/bin/ruff" check --quiet && "$venv/bin/ruff" format --check --quiet
}

lint_mypy() {
    sources 'tests/bench/*.py' 'python/*.py' | xargs -0r "$venv/bin/mypy" --strict
}

lint_shellcheck() {
    shellcheck --external-sources --check-sourced dev scripts/{bundle-dev,bisect.sh,slurm.sh} .ci/run \
        reports/reference/make.sh
}

# clang-tidy 14 cannot parse CUDA 13, so .cu files get only nvcc's warnings.
# omp.h is installed for the system's clang, which may be another release.
lint_clang-tidy() {
    sources '*.c' | xargs -0 -n1 -P"${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
        clang-tidy-14 -p build --quiet --extra-arg=-Wno-error --extra-arg=-fno-caret-diagnostics \
        --extra-arg=-idirafter"$(clang -print-resource-dir)/include"
}

run_linters() {
    local linter failed=()
    for linter in clang-format ruff mypy shellcheck clang-tidy; do
        say "running $linter"
        "lint_$linter" || failed+=("$linter")
    done
    if ((${#failed[@]})); then
        say "failed: ${failed[*]}"
        exit 1
    fi
}
