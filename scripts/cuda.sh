# shellcheck shell=bash
# Chooses the GPUs to build for.

readonly OLDEST_SM=75     # the oldest that CUDA 13 compiles for
readonly OLDEST_NVCC=12.5 # cudaGetDriverEntryPointByVersion

# Prints each kind of card here as nvcc numbers it, such as 86.
local_cards() {
    { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
        sed -nE 's/^([0-9]+)\.([0-9])$/\1\2/p' | sort -nu
}

# Prints why nvcc cannot be used at all, if it cannot.
nvcc_obstacle() {
    local version
    if [[ ${AFZ_CUDA:-} == 0 ]]; then
        echo "AFZ_CUDA is 0"
    elif ! command -v nvcc >/dev/null; then
        echo "there is no nvcc on PATH or in /usr/local/cuda"
    else
        version=$(nvcc --version | sed -nE 's/.*release ([0-9.]+).*/\1/p')
        printf '%s\n' "$OLDEST_NVCC" "$version" | sort -VC ||
            echo "nvcc $version is older than $OLDEST_NVCC"
    fi
}

# Prints CMake's list of CUDA architectures; for a CPU build, prints nothing and says why.
cuda_targets() {
    local obstacle cards card newest=0 targets=
    obstacle=$(nvcc_obstacle)
    if [[ $obstacle ]]; then
        say "building for the CPU alone: $obstacle"
        return
    fi
    cards=${AFZ_SM:-$(local_cards)}
    for card in ${cards:-90}; do
        [[ $card =~ ^[1-9][0-9]+$ ]] || fail "AFZ_SM takes numbers such as 80 or 90, not '$card'"
        if ((card < OLDEST_SM)); then
            say "leaving out sm_$card: attnfuzz needs sm_$OLDEST_SM or later"
        elif ! nvcc --list-gpu-code | grep -x "sm_$card" >/dev/null; then
            say "leaving out sm_$card: this nvcc is too old for it"
        else
            targets+=";${card/#90/90a}-real"
            newest=$((card > newest ? card : newest))
        fi
    done
    # A later card than these compiles the PTX of the newest.
    [[ -z $targets ]] || targets+=";$newest-virtual"
    [[ $targets ]] || say "building for the CPU alone: no card is left"
    echo "${targets#;}"
}
