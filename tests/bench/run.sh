#!/usr/bin/env bash
# Speed and memory of the reference, and speed of the emulator, as ratios within one run. Give it an idle machine.
#   run.sh [peers] [formats] [threads] [scaling] [memory] [emulator] [package]      (default: all)
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
build=${MOECHECK_BUILD:-$here/../../build}
python=${MOECHECK_PYTHON:-python3}
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"' EXIT
layer=model=gpt-oss-20b,activations=fp8_static
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE # they would hold dgemm to one instruction set

# measure TIMES SPEC [OUT]: the least seconds, and the peak MiB, of `moecheck ref`. Deleting its file is not timed.
measure() {
    python3 - "$1" "$scratch/ref.safetensors" "$build/moecheck" ref --case "$2" --out "${3:-$scratch/ref.safetensors}" <<'PYTHON'
import pathlib, resource, subprocess, sys, timeit
times = timeit.repeat(lambda: subprocess.run(sys.argv[3:], check=True),
                      lambda: pathlib.Path(sys.argv[2]).unlink(missing_ok=True), number=1, repeat=int(sys.argv[1]))
print(f"{min(times):.3f}", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)
PYTHON
}

seconds() {
    measure "$@" | cut -d' ' -f1
}

calculate() {
    awk "BEGIN { printf \"%.2f\", $1 }"
}

dgemm_rate() {
    [[ -x $build/dgemm-rate ]] || cmake --build "$build" --target dgemm-rate >/dev/null
    "$build/dgemm-rate"
}

# least COLUMN FILE, median COLUMN FILE, most COLUMN FILE
least() {
    cut -d' ' -f"$1" "$2" | sort -g | sed -n '1p'
}

median() {
    cut -d' ' -f"$1" "$2" | sort -g | awk '{ values[NR] = $1 } END { print values[int((NR + 1) / 2)] }'
}

most() {
    cut -d' ' -f"$1" "$2" | sort -g | sed -n '$p'
}

# beside_torch TOKENS SECONDS
beside_torch() {
    local theirs
    if "$python" -c 'import torch' 2>/dev/null; then
        theirs=$("$python" "$here/torch_reference.py" "$1")
        echo "  $1 tokens: moecheck $2 s, PyTorch $(calculate "$theirs") s: $(calculate "$theirs / $2") times as fast"
    else
        echo "  $1 tokens: moecheck $2 s; for PyTorch's time, set MOECHECK_PYTHON to a Python that has torch"
    fi
}

peers() {
    echo "gpt-oss-20b, W4A8"
    for tokens in 16 1024; do
        beside_torch $tokens "$(seconds 3 "$layer,tokens=$tokens")"
    done
}

# Builds the first release as users do, if the history has it.
build_release() {
    local release=15482a9e72777af27feae330576ecc2712c568f2 folder=$build/release-bench
    [[ ! -x $folder/moecheck ]] || return 0
    git -C "$here" cat-file -e $release 2>/dev/null || return 1
    mkdir -p "$folder/source"
    git -C "$here/../.." archive $release | tar -x -C "$folder/source"
    cmake -S "$folder/source" -B "$folder" -DMOECHECK_HIP=OFF -DMOECHECK_CUDA=OFF >/dev/null
    cmake --build "$folder" --target moecheck --parallel "$(nproc)" >/dev/null
}

# The least time, over the least of the multiplications alone. They are taken in turns, and often, since on a shared machine
# either can take twice as long from one second to the next.
formats() {
    local pairs=(mxfp4:mxfp4 mxfp4:fp8_static mxfp4:bf16 mxfp8:mxfp8 fp8_block:fp8_block int8_channel:int8_token
        int4_channel:fp8_token int4_g32:bf16) rounds=$scratch/rounds levels=(avx2) work='1024 * 4 * 3 * 2880 * 2880 * 2e-9'
    ! grep -qw avx512bw /proc/cpuinfo || levels+=(avx512)
    local runs=("${pairs[@]/#/now:}")
    ! build_release || runs+=(0.1.0:mxfp4:fp8_static)
    for level in "${levels[@]}"; do
        local -x MOECHECK_SIMD=$level
        for _ in {1..15}; do
            echo -n "$(dgemm_rate)"
            for run in "${runs[@]}"; do
                IFS=: read -r version weights activations <<<"$run"
                [[ $version == now ]] && folder=$build || folder=$build/release-bench
                echo -n " $(build=$folder seconds 1 "model=gpt-oss-20b,tokens=1024,weights=$weights,activations=$activations")"
            done
            echo
        done >"$rounds"
        echo "$level, gpt-oss-20b, 1024 tokens: dgemm does its products at $(most 2 "$rounds") GFLOP/s, and at best $(most 1 "$rounds")"
        for i in "${!runs[@]}"; do
            time=$(least $((i + 3)) "$rounds")
            echo "  ${runs[i]}: $(calculate "$time * $(most 2 "$rounds") / ($work)") times dgemm's time," \
                "$(calculate "$time * $(most 1 "$rounds") / ($work)") at its best rate"
        done
    done
}

# gain WHAT COLUMN FILE: the file has one thread's seconds in that column, and all threads' in the next.
gain() {
    local one all
    one=$(median "$2" "$3")
    all=$(median $(($2 + 1)) "$3")
    echo "$1: 1 thread $one s, $(nproc) threads $all s: $(calculate "$one / $all") times as fast"
}

# Medians, since a short run meets a quiet moment more often than a long one does.
threads() {
    local rounds=$scratch/rounds one all
    for _ in 1 2 3 4 5; do
        for out in "" /dev/null; do
            one=$(OMP_NUM_THREADS=1 seconds 1 "$layer,tokens=1024" "$out")
            all=$(seconds 1 "$layer,tokens=1024" "$out")
            echo -n "$one $all "
        done
        echo
    done >"$rounds"
    gain "1024 tokens" 1 "$rounds"
    gain "  with --out /dev/null" 3 "$rounds"
    one=$(OMP_NUM_THREADS=1 dgemm_rate)
    all=$(dgemm_rate)
    echo "  dgemm alone: $(calculate "${all#* } / ${one#* }") times as fast"
}

# growth WHAT SMALL LARGE
growth() {
    local small large
    small=$(seconds 2 "$2")
    large=$(seconds 1 "$3")
    echo "ten times the $1: $small s to $large s, $(calculate "$large / $small") times the time"
}

scaling() {
    growth tokens "$layer,tokens=400" "$layer,tokens=4000"
    growth experts "$layer,experts=32,tokens=256" "$layer,experts=320,tokens=256"
    python3 -B "$here/../reports/bench_rows.py" "$build/moecheck"
}

memory() {
    local time peak
    for model in gpt-oss-120b DeepSeek-R1; do
        read -r time peak < <(measure 1 "model=$model,tokens=1024")
        echo "$model, 1024 tokens: $time s, $peak MiB"
    done
}

# emulated_row ARCH REPEATS: the seconds of a row of aiter's block-FP8 kernel.
emulated_row() {
    local case=hidden=7168,intermediate=256,experts=8,top_k=8,tokens=32,weights=fp8_block,activations=fp8_block,data=normal
    local TIMEFORMAT=%R
    rm -rf "$scratch/run"
    { time "$build/moecheck" run --kernel aiter-asm --emulate "$1" --out "$scratch/run" >/dev/null 2>&1 \
        --case "$case,calls=none,repeats=$2,opt.object=fmoe_bf16_blockscaleFp8_g1u1_vs_silu_1tg_32x256"; } 2>&1
}

# A call is a twentieth of what 20 more repeats add, so it includes the subject's own work and the judging.
emulator() {
    local rounds=$scratch/rounds few many call
    [[ -n ${AITER_DIR:-} ]] || { echo "for the emulator's time, set AITER_DIR" && return; }
    cmake --build "$build" --target sgemm-moe >/dev/null
    for arch in gfx942 gfx950; do
        for _ in 1 2 3; do
            few=$(emulated_row $arch 1)
            many=$(emulated_row $arch 21)
            echo "$few $many $("$build/sgemm-moe" 32 7168 256 8)"
        done >"$rounds"
        call="($(least 2 "$rounds") - $(least 1 "$rounds")) / 20"
        echo "$arch, emulated: a block-FP8 call takes $(calculate "$call") s, and sgemm $(least 3 "$rounds") s:" \
            "$(calculate "$call / $(least 3 "$rounds")") times as long"
    done
}

package() {
    "$python" -c 'import torch' 2>/dev/null || { echo "for the Python package's time, set MOECHECK_PYTHON" && return; }
    PATH=$build:$PATH PYTHONPATH=$here/../../python "$python" -B "$here/python_calls.py" \
        "$(seconds 4 model=gpt-oss-20b,activations=bf16,tokens=16)"
}

(($#)) || set -- peers formats threads scaling memory emulator package
echo "$(grep -m1 'model name' /proc/cpuinfo | cut -d: -f2 | xargs), $(nproc) cores"
for part in "$@"; do
    case $part in
    peers | formats | threads | scaling | memory | emulator | package) "$part" ;;
    *) echo "unknown part '$part'; expected peers, formats, threads, scaling, memory, emulator or package" >&2 && exit 2 ;;
    esac
done
