#!/bin/bash
# An adapter written for the first release runs on today's module, and that release's module under today's moecheck.
# shellcheck source=tests/release/release.sh
. "$MOECHECK_SOURCE/tests/release/release.sh"
export MOECHECK_PYTHON=${MOECHECK_PYTHON:-python3} PYTHONDONTWRITEBYTECODE=1 CUDA_VISIBLE_DEVICES='' HIP_VISIBLE_DEVICES=''
"$MOECHECK_PYTHON" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' ||
    skip "$MOECHECK_PYTHON has no torch; set MOECHECK_PYTHON"

adapter=$old_source/examples/adapter/eager_moe.py
expect 0 moecheck run --kernel "$adapter" --case "$small,weights=bf16"
expect 0 moecheck run --subject "'$old_build/moecheck-adapter' '$adapter'" --case "$small,weights=bf16"
