#!/bin/bash
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"
[[ -e ${AITER_DIR:-}/aiter/fused_moe.py ]] || skip "AITER_DIR is not a checkout of aiter"
needs_module pandas
export PYTHONPATH=$MOECHECK_SOURCE/kernels/adapters${PYTHONPATH:+:$PYTHONPATH}
"$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/upstream/aiter_contract.py" gfx942 304
"$MOECHECK_PYTHON" "$MOECHECK_SOURCE/tests/upstream/aiter_contract.py" gfx950 256
