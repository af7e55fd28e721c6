#!/bin/bash
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"
python3 "$MOECHECK_SOURCE/tests/reports/status_property.py" "$mock" "$@"
