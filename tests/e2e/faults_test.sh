#!/usr/bin/env bash
# The quick form of the catch table, and the gate against faults that hide in one bucket.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

expect 0 moecheck faults --quick --out scores
printed "40 of 40 caught, 38 named, 0 misnamed, 0 false alarms"
same "$(column scores/faults.csv fault | head -40)" "$(moecheck-faulty --list | cut -f1)"
expect 0 moecheck list faults
same "$(cut -d' ' -f1 output.txt)" "$(moecheck-faulty --list | cut -f1)"
printed "the offset of its column tile; keys: tile=128|"

expect 2 moecheck faults --only k-tail-droped
printed "did you mean 'k-tail-dropped'?"
expect 2 moecheck run --kernel w4a16 --fault k-tail-dropped:tile=0
printed "tile"

gate=(moecheck run --kernel w4a16 --cases "$MOECHECK_SOURCE/cases/suites/gate.csv" --weights mxfp4 --activations bf16)
expect 1 "${gate[@]}" --fault router-weight-twice:tokens=3-4 --out bucket
contains bucket/results.csv "Batches of 3-4 tokens fail, but those of 1-2 and 5-1024 pass"
expect 1 "${gate[@]}" --fault router-weight-twice:expert_tokens=17 --out seventeen
paste <(column seventeen/results.csv case) <(column seventeen/results.csv diagnosis) >seventeen.txt
contains seventeen.txt $'expert-tile-edges\trouter-weight-twice'
expect 1 "${gate[@]}" --fault clamp-dropped:expert_tokens=17 --out clamp
printed "The GLU ignores its limit"

expect 0 moecheck run --device host --fuzz 3 --out fuzz
