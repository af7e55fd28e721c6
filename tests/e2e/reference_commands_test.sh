#!/usr/bin/env bash
# ref, quantize and fingerprint, as a user runs them.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

# check FILE... <<< EXPRESSION: `f[i][NAME]` is a tensor's values and `shape[i][NAME]` its type and shape.
check() {
    python3 -c 'import json, struct, sys
f, shape = [], []
for path in sys.argv[1:]:
    blob = open(path, "rb").read()
    start = 8 + struct.unpack("<Q", blob[:8])[0]
    tensors = {k: v for k, v in json.loads(blob[8:start]).items() if k != "__metadata__"}
    kinds = {"F64": "d", "F32": "f", "I32": "i", "BF16": "H", "U8": "B"}
    shape.append({k: (v["dtype"], *v["shape"]) for k, v in tensors.items()})
    f.append({k: list(memoryview(blob[start + v["data_offsets"][0]:start + v["data_offsets"][1]]).cast(kinds[v["dtype"]]))
              for k, v in tensors.items()})
sys.exit(not eval(sys.stdin.read()))' "$@" || fail "the tensors of $* are not as expected"
}

small=hidden=96,intermediate=160,experts=4,top_k=3,tokens=5,bias=1,activations=mxfp8
expect 0 moecheck ref --case $small --out rounded.st
expect 0 moecheck ref --case $small --recipe exact --out exact.st
check rounded.st <<<'shape[0] == {"x": ("BF16", 5, 96), "topk_ids": ("I32", 5, 3), "topk_weights": ("F32", 5, 3),
    "y": ("F64", 5, 96), "y_lo": ("F64", 5, 96), "y_hi": ("F64", 5, 96)}'
check rounded.st <<<'all(lo <= y <= hi for lo, y, hi in zip(f[0]["y_lo"], f[0]["y"], f[0]["y_hi"]))'
check rounded.st exact.st <<<'0.001 < max(abs(a - b) for a, b in zip(f[0]["y"], f[1]["y"])) / max(f[1]["y"]) < 0.2'
OMP_NUM_THREADS=1 MOECHECK_SIMD=portable expect 0 moecheck ref --case $small --out portable.st
cmp rounded.st portable.st || fail "the reference depends on threads or vector code"
expect 2 moecheck ref --case "$small,seed=1|2" --out x.st
printed "ref writes one"
MOECHECK_SIMD=avx3 expect 2 moecheck ref --case $small --out x.st
printed "MOECHECK_SIMD"

python3 -c 'import json, struct, sys
header = json.dumps({"input": {"dtype": "F32", "shape": [1, 32], "data_offsets": [0, 128]}}).encode()
sys.stdout.buffer.write(struct.pack("<Q", len(header)) + header + struct.pack("<32f", 7, 0.25, -2.5, 5, *[0] * 28))' >in.st
expect 0 moecheck quantize --format mxfp4 --rule floor in.st even.st
expect 0 moecheck quantize --format mxfp4 --rule floor --ties away in.st away.st
expect 0 moecheck quantize --format mxfp4 in.st rceil.st
expect 0 moecheck quantize --format fp8_token in.st token.st
check even.st away.st <<<'(f[0]["codes"][:2], f[1]["codes"][:2], f[0]["scales"]) == ([0x07, 0x6C], [0x17, 0x7D], [127])'
check rceil.st token.st <<<'(f[0]["scales"], f[1]["scales"], f[1]["codes"][0]) == ([128], [7 / 448], 0x7E)'
expect 2 moecheck quantize --format mxfp4 --element e5m2 in.st x.st
printed "mxfp4 cannot hold e5m2"
expect 2 moecheck quantize --format mxfp8 rounded.st x.st
printed "no tensor 'input'"

layer=hidden=256,intermediate=128,experts=4,top_k=3,tokens=8
expect 0 moecheck fingerprint --kernel w4a8 --device host --case $layer,activations=mxfp8
printed "keeps 24 bits"
same "$(tail -n 1 output.txt)" gemm1=f32,glu=f32,gemm2=f32,weighted=bf16,combine=f32,x_rule=rceil,mid_rule=rceil
expect 1 moecheck fingerprint --kernel w4a16 --fault gate-up-swap --case $layer
printed "no recipe explains"
expect 3 moecheck fingerprint --subject false --case $layer
