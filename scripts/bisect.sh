#!/usr/bin/env bash
# One step of `git bisect run`: builds a commit, runs a baseline's cases on it, and compares.
# docs/regressions.md has an example.
set -uo pipefail

readonly BAD=1 SKIP=125 ABORT=128
attnfuzz=${ATTNFUZZ:-attnfuzz}

usage() {
    cat >&2 <<END
usage: git bisect run $0 [OPTION]... BASELINE BUILD -k KERNEL [RUN OPTION]...

  OPTION      --only, --pair or --margin of attnfuzz compare
  BASELINE    a run of check, fuzz or bench at a good commit
  BUILD       a shell command that builds the kernel
  RUN OPTION  an option of attnfuzz check, such as --contract

ATTNFUZZ names the program, if it is not on the path.
END
    exit $ABORT
}

skip() {
    echo "$0: skipping this commit: $1" >&2
    exit $SKIP
}

rules=()
while [[ ${1:-} == --* && $# -gt 1 ]]; do
    [[ $1 == *=* ]] || { rules+=("$1") && shift; }
    rules+=("$1")
    shift
done
(($# > 2)) || usage
baseline=$1 build=$2
shift 2

# A missing program or baseline, or a wrong option, would fail at every commit, and must not be
# taken for a verdict.
"$attnfuzz" compare "$baseline" "$baseline" >/dev/null || exit $ABORT
command=check
if [[ ! " ${rules[*]} " =~ --only[=\ ]precision ]] &&
    "$attnfuzz" compare "$baseline" "$baseline" --only time &>/dev/null; then
    command=bench
fi
"$attnfuzz" "$command" "$@" --help >/dev/null || exit $ABORT

bash -c "$build" || skip "it does not build"

work=$(mktemp -d) || exit $ABORT
trap 'rm -rf "$work"' EXIT
# The baseline may have findings too, so the comparison decides, and not this status.
"$attnfuzz" "$command" --cases-from "$baseline" -o "$work/run" "$@" >/dev/null
(($? <= BAD)) || skip "its kernel could not be judged"

"$attnfuzz" compare "$baseline" "$work/run" "${rules[@]}"
status=$?
((status <= BAD)) || exit $ABORT
exit $status
