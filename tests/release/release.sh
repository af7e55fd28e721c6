# shellcheck shell=bash
# Builds the first release from the project's history, once for each build folder, and defines `released`.
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"
release=15482a9e72777af27feae330576ecc2712c568f2
old_source=$MOECHECK_BUILD/release/source
old_build=$MOECHECK_BUILD/release/build

git -C "$MOECHECK_SOURCE" cat-file -e "$release" 2>/dev/null || skip "the history lacks commit $release"
mkdir -p "$old_source"
(
    flock 9
    [[ ! -e $old_build/built ]] || exit 0
    git -C "$MOECHECK_SOURCE" archive "$release" | tar -x -C "$old_source"
    expect 0 cmake -S "$old_source" -B "$old_build" -DMOECHECK_HIP=OFF -DMOECHECK_CUDA=OFF \
        -DCMAKE_BUILD_TYPE=Quick -DCMAKE_C_FLAGS=-O1 -DCMAKE_CXX_FLAGS=-O1
    expect 0 cmake --build "$old_build" --parallel "$(nproc)"
    touch "$old_build/built"
) 9>"$old_source.lock"

released() {
    PATH=$old_build:$PATH "$old_build/moecheck" "$@"
}
