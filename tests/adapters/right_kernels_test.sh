#!/bin/bash
# Arithmetic that no recipe was written for passes, and each row says on what basis.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
needs_module transformers

run=(moecheck run --kernel "$MOECHECK_SOURCE/tests/adapters/right_kernels.py")
layer=hidden=256,intermediate=128,experts=8,top_k=4
gpt_oss=$layer,alpha=1.702,limit=7,beta=1,bias=1
types='opt.type=bfloat16|float16|float32|float64'

expect 0 "${run[@]}" --case "$gpt_oss,$types" --case "$layer,weights=bf16,$types" --out all
printed "in the class"
same "$(column all/results.csv verdict | sort | uniq -c | xargs)" "40 pass"
same "$(column all/results.csv basis | sort -u | xargs)" "class found"

expect 1 "${run[@]}" --case "$gpt_oss,data=normal" --strict --out strict
same "$(column strict/results.csv basis)" class
printed "--strict"
