#!/usr/bin/env bash
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

expect 0 moecheck run --suite incidents --device host --out run
printed "shape '[-1, 90, 2, 16, 11, 2, 4, 1]' is invalid for input of size 8294400"
printed "computes with mxfp8 activations, not bf16"

# The stored rows say what happened, whatever was expected.
paste -d ' ' <(column run/results.csv case) <(column run/results.csv verdict) <(column run/results.csv cause) \
    <(column run/results.csv diagnosis) | sed 's/ *$//' | LC_ALL=C sort -u >sides.txt
diff - sides.txt <<'END' || fail "the sides differ"
1-broken-output-overrun fail overrun stray-write
1-broken-swizzle-read-as-plain fail mismatch scale-swizzle-mismatch
1-fixed-narrow pass
1-fixed-swizzle-off pass
1-fixed-swizzle-on pass
2-broken-bias-tile-offset fail mismatch bias-tile-offset
2-broken-claims-bf16 fail mismatch
2-broken-wrong-shuffle fail mismatch weight-shuffle-mismatch
2-fixed pass
3-broken-no-padding fail reshape
3-fixed pass
4-broken-codes-truncated fail drift
4-broken-fp16-overflow fail nan allreduce-range
4-fixed-all-reduce pass
4-fixed-layer pass
5-broken-pads-lost fail padding
5-broken-rounded-to-128 fail reshape
5-fixed pass
6-broken-unpadded-size fail padding k-tail-dropped
END
