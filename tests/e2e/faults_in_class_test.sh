#!/usr/bin/env bash
# The zoo, in a kernel that rounds everywhere and so fits only the class.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

cmake --install "$MOECHECK_BUILD" --prefix . >/dev/null
cp "$MOECHECK_BUILD/tests/faulty-in-class" "$(find . -name moecheck-faulty)"
expect 1 bin/moecheck faults --quick --out scores
printed "0 misnamed, 0 false alarms"
same "$(paste -d ' ' <(column scores/faults.csv failed) <(column scores/faults.csv fault) | sed -n 's/^0 //p' | paste -sd ,)" \
    "ties-away,bf16-truncate,bf16-accumulate,tiny-scale-lost,right kernels"
