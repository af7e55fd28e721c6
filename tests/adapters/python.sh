# shellcheck shell=bash
# Sourced by the adapters' tests, which need a Python with torch.
# shellcheck source=tests/support/shell.sh
. "$MOECHECK_SOURCE/tests/support/shell.sh"
export MOECHECK_PYTHON=${MOECHECK_PYTHON:-python3} PYTHONDONTWRITEBYTECODE=1 CUDA_VISIBLE_DEVICES='' HIP_VISIBLE_DEVICES=''

# needs_module NAME
needs_module() {
    "$MOECHECK_PYTHON" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$1'))" ||
        skip "$MOECHECK_PYTHON has no $1; set MOECHECK_PYTHON"
}
needs_module torch
