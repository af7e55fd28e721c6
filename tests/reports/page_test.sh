#!/usr/bin/env bash
# The report's page, in Chromium.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

command -v chromedriver >/dev/null || skip "the page test needs chromium and chromium-driver"
for python in python3 /usr/bin/python3; do
    if "$python" -c 'import selenium' 2>/dev/null; then
        "$python" -B "$MOECHECK_SOURCE/tests/reports/page_checks.py"
        exit
    fi
done
skip "the page test needs python3-selenium"
