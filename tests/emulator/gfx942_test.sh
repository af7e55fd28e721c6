#!/usr/bin/env bash
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"
suites_pass_on gfx942
