#!/bin/bash
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
"$MOECHECK_PYTHON" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torchao"))' ||
    skip "$MOECHECK_PYTHON has no torchao"
PYTHONPATH=$MOECHECK_SOURCE/kernels/adapters "$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/adapters/torchao_checks.py"
