#!/bin/bash
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
needs_module torchao
PYTHONPATH=$MOECHECK_SOURCE/kernels/adapters "$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/adapters/torchao_checks.py"
