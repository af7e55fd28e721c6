#!/usr/bin/env bash
# The tutorial, as far as it needs no GPU.
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"
# shellcheck source=tests/adapters/python.sh
source "$MOECHECK_SOURCE/tests/adapters/python.sh"
needs_module triton
export TRITON_CACHE_DIR=$PWD/cache

follow_page docs/tutorial.md
contains runs/change/compare.md Regressed
contains runs/change/junit.xml k-tail-dropped
