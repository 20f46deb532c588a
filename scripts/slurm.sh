#!/usr/bin/env bash
# Submits a search as a Slurm job array, and a merge that waits for it. docs/clusters.md has more.
set -euo pipefail

usage() {
    cat >&2 <<END
usage: $0 SHARDS FOLDER [SBATCH OPTION]... -- [FUZZ OPTION]...

  SHARDS         how many searches to run
  FOLDER         one that all nodes share; it gets shard-*/, corpus/, logs/ and merged/
  SBATCH OPTION  for the shards, such as --gpus=1 or --partition=NAME
  FUZZ OPTION    of attnfuzz fuzz; --shard, --corpus, --resume and -o are set for you

The same command again resumes the shards that are unfinished, and merges anew.
ATTNFUZZ names the program, if it is not on the path.
END
    exit 2
}

fail() {
    echo "$0: $1" >&2
    exit 2
}

# The two jobs are this script again. A job that is requeued starts with the same arguments.
run_shard() { # PROGRAM FOLDER SHARDS [FUZZ OPTION]...
    local run=$2/shard-$SLURM_ARRAY_TASK_ID asked=$2/logs/shard-$SLURM_ARRAY_TASK_ID.options options
    printf -v options '%q ' "${@:3}"
    if [[ -s $run/results.jsonl && ! -e $run/unfinished ]]; then
        if [[ -e $asked && $(<"$asked") == "$options" ]]; then
            echo "this shard has finished; a new build needs a new folder"
            exit 0
        fi
        touch "$run/unfinished"
    fi
    echo "$options" >"$asked"
    exec "$1" fuzz "${@:4}" --shard "$SLURM_ARRAY_TASK_ID/$3" --corpus "$2/corpus" --resume -o "$run"
}

run_merge() { # PROGRAM FOLDER [MERGE OPTION]...
    local run begun=()
    for run in "$2"/shard-*; do
        [[ ! -s $run/results.jsonl ]] || begun+=("$run")
    done
    ((${#begun[@]})) || fail "no shard has begun; see $2/logs"
    rm -rf "$2/merged"
    exec "$1" merge "${begun[@]}" -o "$2/merged" "${@:3}"
}

case ${1:-} in
--as-shard) run_shard "${@:2}" ;;
--as-merge) run_merge "${@:2}" ;;
esac

[[ $# -gt 2 && $1 =~ ^[1-9][0-9]*$ && $2 && $2 != -* ]] || usage
shards=$1 folder=$(realpath -m "$2")
shift 2
for_shards=()
while (($#)) && [[ $1 != -- ]]; do
    for_shards+=("$1")
    shift
done
(($#)) || usage
shift

program=$(command -v "${ATTNFUZZ:-attnfuzz}") || fail "there is no attnfuzz on the path; set ATTNFUZZ"
program=$(realpath "$program")
command -v sbatch >/dev/null || fail "there is no sbatch on the path"
"$program" fuzz "$@" --help >/dev/null # a mistyped option should not wait in the queue
[[ $folder != *\\* ]] || fail "Slurm cannot write its logs to a path with a backslash"
least=0 previous=
for word in "$@"; do
    case ${word%%=*} in
    --shard | --corpus | --resume | --output | -o*) fail "$word is set for you; leave it out" ;;
    esac
    [[ $word != --min-j*=* ]] || least=${word#*=}
    [[ $previous != --min-j* || $previous == *=* ]] || least=$word
    previous=$word
done
# Nobody reads a shard's status, so the merge asks for as many judged cases as they all had to have.
least=$(awk -v each="$least" -v shards="$shards" 'BEGIN { printf "%.0f", each * shards }')

# The merge needs no GPU, but it has to be let in where the shards are.
for_merge=()
for i in "${!for_shards[@]}"; do
    case ${for_shards[i]} in
    -[Apq] | --account | --partition | --qos) for_merge+=("${for_shards[@]:i:2}") ;;
    -[Apq]?* | --account=* | --partition=* | --qos=*) for_merge+=("${for_shards[i]}") ;;
    esac
done

# The shards share a seed, which is kept for when they are submitted again.
mkdir -p "$folder/logs"
if [[ -s $folder/seed ]]; then
    echo "$0: adding to the search in $folder; a new build needs a new folder" >&2
else
    echo $((RANDOM * 32768 + RANDOM)) >"$folder/seed"
fi
logs=${folder//%/%%}/logs

array=$(sbatch --parsable --job-name=attnfuzz --array="0-$((shards - 1))" --requeue \
    --open-mode=append --output="$logs/shard-%a.log" "${for_shards[@]}" \
    "$0" --as-shard "$program" "$folder" "$shards" --seed "$(<"$folder/seed")" "$@")
merge=$(sbatch --parsable --job-name=attnfuzz-merge --dependency="afterany:${array%%;*}" \
    --output="$logs/merge.log" "${for_merge[@]}" \
    "$0" --as-merge "$program" "$folder" --min-judged "$least")
echo "shards: job ${array%%;*}"
echo "merge: job ${merge%%;*}"
echo "report: $folder/merged/report.html"
