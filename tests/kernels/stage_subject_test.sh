#!/bin/bash
# A C subject returns a stage's tensors.
# shellcheck source=tests/support/shell.sh
. "$MOECHECK_SOURCE/tests/support/shell.sh"

case='op=route,experts=60,top_k=1,scoring=sigmoid,bias=0|1,nan_rows=2,calls=0+33'
expect 0 moecheck run --subject top1-router --case "$case"
printed "10 rows judged"
expect 1 moecheck run --subject 'top1-router without-bias' --case "$case"
printed "which ranks above one that it gets"
