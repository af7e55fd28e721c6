#!/bin/bash
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
needs_module compressed_tensors
"$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/adapters/quantised_checkpoints_checks.py"
