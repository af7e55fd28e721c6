# shellcheck shell=bash
# Sourced by the emulator's tests.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

libraries=$MOECHECK_BUILD/lib/moecheck
[[ -e $libraries/libmoecheck-emulator.so ]] || skip "this build has no emulator"
[[ -x $MOECHECK_BUILD/moecheck-kernels-hip ]] || skip "no HIP compiler was found"

# hip_program ARCH NAME [FLAG...]: builds tests/emulator/NAME.hip as ./NAME.
hip_program() {
    local compile
    mapfile -t compile <"$MOECHECK_BUILD/hip_command.txt"
    "${compile[@]}" "$MOECHECK_SOURCE/tests/emulator/$2.hip" --offload-arch="$1" -std=c++17 -O2 -o "$2" "${@:3}"
}

# emulated ARCH COMMAND...: runs a program that is no subject.
emulated() {
    LD_LIBRARY_PATH=$libraries MOECHECK_EMULATE=$1 \
        LD_PRELOAD=libmoecheck-emulator.so:libmoecheck-hip5.so:libmoecheck-hip6.so:libmoecheck-hip7.so "${@:2}"
}

# follow_page FILE: runs its sh blocks, which must print each line that it quotes. ./dev is left with nothing to build.
follow_page() {
    ln -s "$MOECHECK_SOURCE/examples" "$MOECHECK_BUILD" .
    ln -s "$MOECHECK_BUILD/moecheck" dev
    python3 "$MOECHECK_SOURCE/tests/reports/scripts.py" guide "$MOECHECK_SOURCE/$1" >page.sh
    expect 0 bash -e page.sh
    local quote quotes
    mapfile -t quotes < <(sed -n 's/^> //p' "$MOECHECK_SOURCE/$1")
    ((${#quotes[@]})) || fail "$1 quotes no output"
    for quote in "${quotes[@]}"; do printed "$quote"; done
}

# suites_pass_on ARCH [--sanitize]: models' sizes take minutes. The incidents have some, so smoke's are left out here.
suites_pass_on() {
    grep -v ^gpt-oss "$MOECHECK_SOURCE/cases/suites/smoke.csv" >small.csv
    expect 0 moecheck run --cases small.csv --emulate "$1" --sanitize --out smoke
    same "$(column smoke/results.csv verdict | sort -u)" pass
    expect 0 moecheck run --suite incidents --emulate "$1" "${@:2}" --out incidents
    same "$(column incidents/results.csv arch | sort -u)" "$1-emu"

    # One core or several, the bits are the same.
    local case=hidden=352,intermediate=160,experts=5,top_k=3,tokens=19,data=normal,activations=mxfp8
    expect 0 moecheck run --kernel w4a8 --emulate "$1" --case $case --out several
    expect 0 moecheck run --kernel w4a8 --emulate "$1" --case $case --out one --wrap "taskset -c $(taskset -cp $$ | grep -oE '[0-9]+$')"
    same "$(column one/results.csv rms_error)" "$(column several/results.csv rms_error)"
}
