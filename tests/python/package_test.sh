#!/bin/bash
# The Python package, from the source tree, with the program that was just built.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
needs_module pytest

export PYTHONPATH=$MOECHECK_SOURCE/python:$MOECHECK_SOURCE/kernels/adapters
expect 0 "$MOECHECK_PYTHON" -m pytest -q -p no:cacheprovider "$MOECHECK_SOURCE"/tests/python/*_checks.py
