#!/usr/bin/env bash
# Each finding has a kernel that shows it, and a right twin that does not.
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"

hip_program gfx950 flawed_subject -I"$MOECHECK_SOURCE/kernels/subject/include" -L"$MOECHECK_BUILD/kernels/subject" \
    -lmoecheck-subject -Wl,-rpath,"$MOECHECK_BUILD/kernels/subject" -Wl,-z,lazy
layer=hidden=128,intermediate=128,experts=2,top_k=2,tokens=3,weights=bf16,data=normal

# judge STATUS PROBE FLAWED [FLAG...]
judge() {
    rm -rf out
    expect "$1" moecheck run --subject ./flawed_subject --emulate gfx950 --case "$layer,opt.probe=$2,opt.flawed=$3" \
        --out out "${@:4}"
}

# reported CAUSE TEXT...
reported() {
    same "$(column out/results.csv cause)" "$1"
    column out/results.csv message >message.txt
    for text in "${@:2}"; do
        contains message.txt "$text"
    done
}

# sanitizer_finds PROBE CAUSE TEXT...: only with the flag, and only in the flawed twin.
sanitizer_finds() {
    judge 0 "$1" 0 --sanitize
    judge 0 "$1" 1
    judge 1 "$1" 1 --sanitize
    printed "--emulate gfx950 --sanitize --case"
    reported "${@:2}" "$1"
    grep -qE '` at 0x[0-9a-f]+ in _Z' message.txt || fail "no address in $(cat message.txt)"
}

sanitizer_finds read_past_end overread "reads 4 bytes at byte 1024 of from (1024 bytes)" global_load_dword
sanitizer_finds write_past_end overrun "writes 4 bytes at byte 1024 of to (1024 bytes)" global_store_dword
sanitizer_finds read_past_lds overread "byte 512 of LDS (512 bytes)"
sanitizer_finds no_barrier race "wave runs ahead" "byte 0 of to" "first read to differ is of byte 508 of LDS"
sanitizer_finds no_wait race "loads land as late" global_load_dword
sanitizer_finds shared_output race "reverse order" "written more than once" global_store_dword
sanitizer_finds plain_add race "reverse order" "first read to differ is of byte 0 of to"

# One finding that stands hides neither another nor wrong values, and removing one is no regression.
judge 1 no_barrier 1 --sanitize
mv out racy
ALSO=wrong judge 1 no_barrier 1 --sanitize --baseline racy
printed "the baseline has no 'mismatch'"
ALSO=read_past_end judge 1 no_barrier 1 --sanitize --baseline racy
printed "the baseline has no 'overread of from'"
expect 0 moecheck compare out racy

# Whatever the subject calls its GPU, the rows say that it was emulated.
judge 0 wild 0
same "$(column out/results.csv arch)" gfx950-emu
judge 1 wild 1
reported crash "in no buffer" _load_dword
judge 0 endless 0
judge 1 endless 1 --timeout 2 --start-timeout 2
reported timeout

# What the emulator lacks is named, and is no verdict.
for lacked in odd_instruction:v_cubeid_f32 odd_modifier:mul:2 odd_call:hipGraphCreate; do
    judge 0 "${lacked%%:*}" 0
    judge 3 "${lacked%%:*}" 1
    same "$(column out/results.csv verdict)" inconclusive
    reported "" "the emulator lacks" "${lacked#*:}"
done
expect 3 moecheck run --subject ./flawed_subject --emulate gfx942 --case "$layer,opt.probe=wild,opt.flawed=0"
printed "build it with --offload-arch=gfx942"

# A subject that never reaches the emulator does not get its name.
expect 3 moecheck run --subject "moecheck-kernels-host bf16" --emulate gfx950 --case "$layer"
printed "launched no kernel on the emulator"

# The envelope holds on gfx942's published sums too.
expect 0 moecheck run --subject 'env >env.txt; exec moecheck-kernels-hip fp8' --emulate gfx942 --matrix-sums published \
    --case hidden=512,intermediate=256,experts=2,top_k=2,tokens=8,weights=fp8_channel,activations=fp8_token
contains env.txt MOECHECK_EMULATE_PUBLISHED_SUMS=1

expect 2 moecheck run --suite smoke --matrix-sums published
printed "needs --emulate"
expect 2 moecheck run --suite smoke --emulate gfx1100
printed "gfx942, gfx950"
expect 2 moecheck run --suite smoke --emulate gfx950 --matrix-sums published
expect 2 moecheck run --suite smoke --emulate gfx950 --device host
