#!/usr/bin/env bash
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"
suites_pass_on gfx942
expect 0 moecheck run --suite smoke --emulate gfx942 --out whole
same "$(column whole/results.csv verdict | sort -u)" pass
