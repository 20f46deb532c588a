# shellcheck shell=bash
# Packs a finished build into a folder that runs from anywhere, with no development packages.

readonly BUNDLE_LIMIT=50000000 # bytes

# Left to the host: the driver, and the C and C++ run times, which a plugin built there may need
# in a newer version than ours.
readonly HOST_LIBRARIES='^lib(c|m|dl|rt|pthread|resolv|stdc\+\+|gcc_s|cuda|attnfuzz)\.so'

check_bundle_folder() { # FOLDER
    [[ ! -e $1 || -e $1/.attnfuzz-bundle || -z $(ls -A "$1") ]] ||
        fail "$1 is not a bundle, and would be replaced; name a new or empty folder"
}

copy_programs() { # FOLDER
    local name path
    mkdir "$1/bin" "$1/lib"
    find build -maxdepth 1 -type f -executable \
        \( -name attnfuzz -o -name 'libattnfuzz.so*' -o -name 'test_*' -o -name 'bench_*' \) \
        -exec install --strip -t "$1/bin" {} +
    ldd "$1"/bin/* | awk '$2 == "=>" { print $1, $3 }' | sort -u | while read -r name path; do
        [[ $name =~ $HOST_LIBRARIES ]] || cp "$path" "$1/lib/$name"
    done
    # RPATH, unlike RUNPATH, also finds the libraries that these libraries need.
    # shellcheck disable=SC2016
    patchelf --force-rpath --set-rpath '$ORIGIN:$ORIGIN/../lib' "$1"/bin/*
    find build -maxdepth 1 -type l -name libattnfuzz.so -exec cp -P -t "$1/bin" {} +
}

make_bundle() { # FOLDER
    local size
    rm -rf "$1"
    mkdir -p "$1"
    touch "$1/.attnfuzz-bundle"
    copy_programs "$1"
    # test_layers.py reads the sources, which stay behind.
    tar -c --exclude=__pycache__ --exclude=test_layers.py \
        corpus docs examples include known profiles python tests \
        LICENSE README.md pyproject.toml scripts/{common,bisect,slurm}.sh reports/reference/make.sh |
        tar -x -C "$1"
    install scripts/bundle-dev "$1/dev"
    size=$(du -sb "$1" | cut -f1)
    ((size < BUNDLE_LIMIT)) || fail "$1 holds $size bytes; the limit is $BUNDLE_LIMIT"
    say "the bundle is $1 ($((size / 1000000)) MB); copy it to the host and run ./dev demo in it"
}
