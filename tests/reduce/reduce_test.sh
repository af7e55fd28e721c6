#!/usr/bin/env bash
# shellcheck source=tests/harness/mock.sh
source "$MOECHECK_SOURCE/tests/harness/mock.sh"

layer=hidden=160,intermediate=224,experts=4,top_k=2,tokens=12
built_in=(--kernel quick-reduce --device host)

# between VALUE LEAST MOST
between() {
    awk "BEGIN { exit !($1 >= $2 && $1 <= $3) }" || fail "$1 is not between $2 and $3"
}

# Every codec on every data family; at TP 8 the last rank is empty, and a padding token is left out.
expect 0 moecheck run "${built_in[@]}" --case "$layer,tp=2|8,nan_rows=1,reduce=fp|int8|int6|int4|fp8" --out all
contains all/results.csv "against the exact sum of 8 ranks' outputs from the kernel"
contains all/results.csv "below the declared scale_floor"
expect 0 moecheck run "${built_in[@]}" --case "$layer,tp=2,ep=2,reduce=int8|int4,opt.cast=0" --out uncast

# Two bits fewer cost four times the error. On Gaussian values that is about 2.4 sigma / 2^(b-1) / sqrt(6).
expect 0 moecheck run "${built_in[@]}" --case "$layer,tp=4,data=normal,reduce=int8|int6|int4" --out costs
read -r int8 int6 int4 <<<"$(values costs rms_error)"
between "$int8" 0.006 0.011
between "$int6 / $int8" 3.5 4.3
between "$int4 / $int6" 3.7 4.5

# fp16's range: an overflow always fails, and quiet blocks do unless the kernel declares a floor.
loud=$layer,tp=2,data=normal,reduce=int8,opt.partial_gain=1e6
quiet=$layer,tp=2,data=normal,reduce=int8,opt.partial_gain=1e-6
expect 1 moecheck run "${built_in[@]}" --case "$loud" --out loud
same "$(values loud cause) $(values loud diagnosis)" "nan allreduce-range"
expect 3 moecheck run "${built_in[@]}" --case "$quiet" --out declared
expect 1 moecheck run "${built_in[@]}" --case "$quiet" --recipe any --out undeclared
same "$(values undeclared cause) $(values undeclared diagnosis)" "mismatch allreduce-range"
[[ $(column undeclared/mismatches.csv token | wc -l) -gt 0 ]] || fail "no mismatches were kept"
expect 2 moecheck run "${built_in[@]}" --case "$layer,tp=2,reduce=int8,opt.partial_gain=loud" --out bad-gain
printed opt.partial_gain

# A subject without the layer gets the reference's outputs, at any width, and is told of an overflow that it survived.
expect 0 moecheck run --subject odd-reducer --case "$loud" --case hidden=77,tp=3,data=normal,reduce=int6 --out alone
contains alone/results.csv "outputs from the reference"
contains alone/results.csv "would overflow a cast to fp16"

odd=$layer,tp=4,data=normal,reduce=int6
expect 1 moecheck run --subject odd-reducer --case "$odd,opt.odd=rank-dropped|unstable|bad-recipe|error" --out wrong
same "$(values wrong cause)" "mismatch unstable protocol error"
same "$(values wrong diagnosis)" "   "
expect 3 moecheck run --subject odd-reducer --case "$odd,opt.odd=no-codec|excuses-all" --out unshown
same "$(values unshown verdict)" "inconclusive inconclusive"
expect 3 moecheck run --subject odd-reducer --case "$odd,expect_dispatch=two_shot" --out undispatched

expect 3 moecheck run "${built_in[@]}" --case "$layer,tp=3,data=normal,reduce=int6" --out three
same "$(values three verdict)" unsupported

# A rank's own wrong output fails the row, however well it would be summed.
expect 1 moecheck run --subject "mock-subject 'moecheck-kernels-host quick-reduce'" --case "$odd,opt.mock=wrong-value" --out rank
contains rank/results.csv "On rank 0, before the all-reduce"
