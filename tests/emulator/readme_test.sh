#!/usr/bin/env bash
# The README's real kernel, with AITER_DIR in place of GitHub.
# shellcheck source=tests/support/emulator.sh
source "$MOECHECK_SOURCE/tests/support/emulator.sh"
git -C "${AITER_DIR:-/nowhere}" cat-file -e HEAD 2>/dev/null || skip "AITER_DIR is not a clone of aiter"
export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.$AITER_DIR.insteadOf GIT_CONFIG_VALUE_0=https://github.com/ROCm/aiter

follow_page README.md
