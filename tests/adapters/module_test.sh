#!/bin/bash
# The adapter module's guards, replies and hello.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
PYTHONPATH=$MOECHECK_SOURCE/kernels/adapters "$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/adapters/module_checks.py"
