# shellcheck shell=bash
# Sourced by the adapters' tests, which need a Python with torch.
# shellcheck source=tests/support/shell.sh
. "$MOECHECK_SOURCE/tests/support/shell.sh"
export MOECHECK_PYTHON=${MOECHECK_PYTHON:-python3} PYTHONDONTWRITEBYTECODE=1 CUDA_VISIBLE_DEVICES='' HIP_VISIBLE_DEVICES=''
"$MOECHECK_PYTHON" -c 'import importlib.util, sys; sys.exit(not importlib.util.find_spec("torch"))' ||
    skip "$MOECHECK_PYTHON has no torch; set MOECHECK_PYTHON"
