#!/usr/bin/env bash
# Makes the reference run on a GPU host, from a bundle or a built checkout. README.md says more.
#
#   make.sh RUN [KERNEL]...   runs all kernels, or those named, into the new folder RUN
#   make.sh --picture RUN     draws RUN/picture.png from the report; needs Chromium and no GPU
#
# ATTNFUZZ names the program. RUN_SECONDS bounds the run, and a third of it each command.
set -euo pipefail

root=$(realpath "$(dirname "$0")/../..")
for attnfuzz in "${ATTNFUZZ:-}" "$root/bin/attnfuzz" "$root/build/attnfuzz"; do
    [[ -x $attnfuzz ]] && break
done
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

readonly RUN_SECONDS=${RUN_SECONDS:-600}
readonly FAMILIES=(normal uniform integers outliers flat peaked huge negative abyss sink tail ramp
    offset constant count needles pointer bands ternary silent)

write_case() { # SET WORDS
    mkdir -p "$work/$1"
    local written=("$work/$1"/*)
    echo "$2" >"$work/$1/$((100 + ${#written[@]})).case"
}

# Cases are given as files, so each kernel runs the very same ones or declines them.
write_cases() {
    local values n shape="hq=4 nq=256 nk=2048"
    shopt -s nullglob
    for values in "${FAMILIES[@]}"; do write_case families "$shape d=128 dtype=f16 values=$values"; done
    for values in normal outliers; do write_case families "$shape d=128 dtype=bf16 values=$values"; done
    for n in 32 64 256; do write_case families "$shape d=$n dtype=f16"; done
    write_case outliers "$shape d=128 dtype=f16 values=outliers"
    for n in 4096 16384 65536 262144 1048576; do
        # So many queries that no kernel splits the keys to fill the card.
        write_case drift "nq=16384 nk=$n d=64 dtype=f16 values=constant"
    done
    for n in 256 1024 4096 16384; do
        write_case narrow "nq=64 nk=$n d=128 dtype=e4m3 values=uniform"
    done
    for n in 1024 2048 4096; do write_case prefill "hq=16 nq=$n d=128 dtype=bf16"; done
    write_case backward "hq=16 nq=4096 d=128 dtype=bf16 grad=1"
    for n in 2048 8192 32768; do write_case decode "hq=64 hkv=8 nq=1 nk=$n d=64 dtype=f16"; done
}

# Each variant, and each kernel that has none.
all_kernels() {
    "$attnfuzz" list | awk '$2 == "cuda" && $1 !~ /^(planted\/|torch:)/ {
            names[++count] = $1; sub(/\/[^\/]*$/, "", $1); if ($1 != names[count]) has_variants[$1] = 1 }
        END { for (i = 1; i <= count; i++) if (!has_variants[names[i]]) print names[i] }'
    printf '%s\n' torch:{flash,efficient,cudnn,math,flex} cpu_flash model/{hopper,blackwell}
}

# Findings are part of the result. A command that breaks or overruns does not cost the later ones.
# Without --foreground it would get SIGTERM twice, and end with no report.
add() { # COMMAND KERNELS CASES...
    [[ $2 ]] || return 0
    local kernels status=124 left=$((RUN_SECONDS - SECONDS))
    read -ra kernels <<<"$2"
    ((left <= RUN_SECONDS / 3)) || left=$((RUN_SECONDS / 3))
    if ((left > 0)); then
        status=0
        timeout --foreground -k 2 $left "$attnfuzz" "$1" "${kernels[@]/#/--kernel=}" "${@:3}" \
            -o "$run" --resume >/dev/null || status=$?
    fi
    ((status <= 1)) || incomplete=2
    echo "$SECONDS s, status $status: $1$2" >&2
}

# Each kernel gets the cases that it is made for. Most of the time goes to starting workers and
# PyTorch, so most kernels are in one command. torch:flex compiles for every shape.
make_run() { # KERNEL...
    local kernel general='' masked='' serving='' backward='' cpu='' fused='' slow='' incomplete=0
    for kernel; do
        case $kernel in
        torch:math | torch:flex) slow+=" $kernel" ;;
        torch:*) fused+=" $kernel" ;;
        cpu_flash | model/*) cpu+=" $kernel" ;;
        lean* | gqa_decode* | split_window*) serving+=" $kernel" ;;
        masked_split*) masked+=" $kernel" ;;
        flash_bwd*) backward+=" $kernel" ;;
        *) general+=" $kernel" ;;
        esac
    done
    write_cases
    # PyTorch's first import waits for the disk, which it can do while the first commands run.
    [[ -z $fused$slow ]] || timeout $((RUN_SECONDS / 3)) "$attnfuzz" list -k torch:math >/dev/null &
    add check "$general" "$work"/{families,drift,narrow}/*
    add check "$cpu" "$work"/{outliers,narrow}/*
    add bench "$general$masked" "$work"/prefill/*
    add bench "$serving" "$work"/decode/*
    add bench "$backward" "$work"/backward/*
    wait
    add bench "$fused" "$work"/{outliers,prefill,decode}/*
    add bench "$slow" "$work/prefill/102.case"
    # A command that had to be killed has left the page of the one before.
    ((!incomplete)) || "$attnfuzz" report "$run" --format html >"$run/report.html"
    return $incomplete
}

# The page, with all hidden but its first sweep.
draw_picture() {
    local rows style='header,nav,footer,h2,section:not(#sweeps),article~article{display:none}
        body{padding:0;background:#fff}section{margin:0;border:0}.legend td{padding-block:0}'
    rows=$(grep -m1 -A1 'table class="legend"' "$run/report.html" | grep -o 'class="key' | wc -l)
    { cat "$run/report.html" && echo "<style>$style</style>"; } >"$work/picture.html"
    chromium --headless --no-sandbox --hide-scrollbars --window-size=1240,$((rows > 14 ? 90 + 20 * rows : 370)) \
        --user-data-dir="$work/profile" --screenshot="$run/picture.png" "file://$work/picture.html"
}

if [[ ${1:-} == --picture && $# == 2 ]]; then
    run=$2
    draw_picture
elif [[ $# == 0 || $1 == -* || -e $1 ]]; then
    echo "usage: $0 NEW_FOLDER [KERNEL]... | --picture RUN" >&2
    exit 2
else
    run=$1
    shift
    (($#)) || { mapfile -t every < <(all_kernels) && set -- "${every[@]}"; }
    make_run "$@"
fi
