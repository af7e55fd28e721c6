#!/usr/bin/env bash
# Speed and memory of the reference, as ratios within one run. Give it an idle machine.
#   run.sh [peers] [threads] [scaling] [memory]      (default: all)
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
build=${MOECHECK_BUILD:-$here/../../build}
python=${MOECHECK_PYTHON:-python3}
scratch=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$scratch"' EXIT
layer=model=gpt-oss-20b,activations=fp8_static

# measure TIMES SPEC: the least seconds, and the peak MiB, of `moecheck ref`.
measure() {
    python3 - "$1" "$build/moecheck" ref --case "$2" --out "$scratch/ref.safetensors" <<'PYTHON'
import resource, subprocess, sys, timeit
times = timeit.repeat(lambda: subprocess.run(sys.argv[2:], check=True), number=1, repeat=int(sys.argv[1]))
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

peers() {
    local rate ours theirs alone
    rate=$(dgemm_rate)
    echo "gpt-oss-20b, W4A8; dgemm runs at $rate GFLOP/s"
    for tokens in 16 1024; do
        ours=$(seconds 3 "$layer,tokens=$tokens")
        alone="$tokens * 4 * 3 * 2880 * 2880 * 2e-9 / $rate"
        echo "  $tokens tokens: moecheck $ours s, $(calculate "$ours / ($alone)") times dgemm alone ($(calculate "$alone") s)"
        if "$python" -c 'import torch' 2>/dev/null; then
            theirs=$("$python" "$here/torch_reference.py" "$tokens")
            echo "    PyTorch $(calculate "$theirs") s; moecheck is $(calculate "$theirs / $ours") times as fast"
        else
            echo "    PyTorch not measured: set MOECHECK_PYTHON to a Python that has torch"
        fi
    done
}

threads() {
    local one all
    one=$(OMP_NUM_THREADS=1 seconds 2 "$layer,tokens=1024")
    all=$(seconds 3 "$layer,tokens=1024")
    echo "1024 tokens: 1 thread $one s, $(nproc) threads $all s: $(calculate "$one / $all") times as fast"
    echo "  dgemm alone: $(calculate "$(dgemm_rate) / $(OMP_NUM_THREADS=1 dgemm_rate)") times as fast"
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

(($#)) || set -- peers threads scaling memory
echo "$(grep -m1 'model name' /proc/cpuinfo | cut -d: -f2 | xargs), $(nproc) cores"
for part in "$@"; do
    case $part in
    peers | threads | scaling | memory) "$part" ;;
    *) echo "unknown part '$part'; expected peers, threads, scaling or memory" >&2 && exit 2 ;;
    esac
done
