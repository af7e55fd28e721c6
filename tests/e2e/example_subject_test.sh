#!/usr/bin/env bash
# The example builds against the installed header and library alone, and moecheck tells it from a broken copy.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

expect 0 cmake --install "$MOECHECK_BUILD/kernels/subject" --prefix "$PWD/prefix"
PKG_CONFIG_PATH=$(dirname "$(find "$PWD/prefix" -name moecheck-subject.pc)")
export PKG_CONFIG_PATH
read -ra flags <<<"-std=c99 -O2 -Wall -Wextra -Werror $(pkg-config --cflags --libs moecheck-subject) -lm"
library=$(find prefix -name 'libmoecheck-subject.so.1')
[[ $(ldd "$library") != *libasan* ]] || flags+=("-fsanitize=address,undefined")
same "$(nm --dynamic --defined-only "$library" | grep -v ' moecheck_' || true)" ""

example=$MOECHECK_SOURCE/examples/subject/plain_moe.c
case=hidden=96,intermediate=64,experts=4,top_k=2,weights=bf16

# judge STATUS SED_SCRIPT [CASE [FLAG...]]: builds the example with an edit, and runs it.
judge() {
    rm -rf out
    sed "$2" "$example" >edited.c
    expect 0 cc -include stdio.h edited.c "${flags[@]}" -o subject
    expect "$1" moecheck run --subject ./subject --case "${3:-$case,data=normal}" --out out "${@:4}"
}

judge 0 '' "$case,ep=1|2,routing=uniform|masked,limit=7"
same "$(column out/results.csv kernel | sort -u)" plain-moe
judge 3 '' "$case,bias=1"
contains out/results.csv "only swiglu without a bias"

# Prints, before serving and within a call, go to the log.
judge 0 's/^    Weights weights = {0};/&printf("starting");fflush(stdout);/; s/^    if (!mid || !sums)/puts("in run");&/'
cat out/*.log >log.txt
contains log.txt starting
contains log.txt "in run"

judge 1 's/memset(sums, 0, hidden \* sizeof \*sums);//'
same "$(column out/results.csv cause)" nan
judge 1 's/"mid", layer->intermediate/"mid", (layer->intermediate - 1)/'
same "$(column out/results.csv cause)" overrun
contains out/results.csv "past the end of mid"

# A read past the end of x or of the weights changes no output.
judge 0 '' "$case,data=normal" --sanitize
for place in 'batch->x[batch->tokens * hidden]' '((Weights *)state)->w2[layer->w2->bytes \/ 2]'; do
    stray="s/^    if (!mid || !sums)/*(volatile uint16_t *)mid = mid ? $place : 0;&/"
    [[ $place != batch* ]] || judge 0 "$stray"
    judge 1 "$stray" "$case,data=normal" --sanitize
    same "$(column out/results.csv cause)" crash
done
expect 3 moecheck run --subject 'env -u MOECHECK_SANITIZE ./subject' --case "$case" --sanitize
printed "does not say sanitize=1"

judge 0 's/\.load = load/.options = "tile=64", &/'
contains out/env.csv options,tile=64
