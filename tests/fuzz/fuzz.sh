#!/bin/bash
# Usage: fuzz.sh BUILD_FOLDER LIBFUZZER_FLAG...     for example: tests/fuzz/fuzz.sh build/fuzz -max_total_time=600
# Builds the fuzzers and runs each from its seeds. An input that fails is saved in BUILD_FOLDER.
set -euo pipefail
here=$(dirname "$0")
build=$1
shift
mkdir -p "$build"

if ! echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' | clang -x c -fsanitize=fuzzer,address - -o "$build/probe"; then
    echo "skipped: the fuzzers need clang and its runtime (clang and libclang-rt-dev on Debian)"
    exit 77
fi
cmake -S "$here" -B "$build" -DCMAKE_C_COMPILER=clang >"$build/build.log"
cmake --build "$build" --parallel 2 >>"$build/build.log"

for seeds in "$here"/seeds/*; do
    target=${seeds##*/}
    rm -rf "$build/corpus"
    mkdir "$build/corpus"
    if ! "$build/$target" -max_len=2048 -timeout=60 -artifact_prefix="$build/$target-" "$@" "$build/corpus" "$seeds" \
        2>"$build/$target.log"; then
        tail -n 60 "$build/$target.log"
        exit 1
    fi
    echo "$target: $(grep '^Done' "$build/$target.log")"
done
