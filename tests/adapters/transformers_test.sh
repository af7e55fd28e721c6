#!/bin/bash
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
needs_module transformers
"$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/adapters/transformers_checks.py"
