# shellcheck shell=bash
# Sourced by the bisect tests: candidates that are folders with a kernel in them, and a subject that serves one.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

export CASE=hidden=64,intermediate=64,experts=4,top_k=2,tokens=8,limit=7,data=normal
export STARTS=$PWD/starts.txt SERVE=$PWD/serve

# serve FOLDER: runs the kernel that FOLDER/kind names.
cat >"$SERVE" <<'END'
#!/bin/sh
kind=$(cat "$1/kind")
[ "$kind" != unstartable ] || exit 1
echo "$1" >>"$STARTS"
if [ "$kind" = flaky ]; then
    kind=right
    [ $(($(grep -cxF "$1" "$STARTS") % 2)) = 0 ] || kind=clamp-dropped
fi
case $kind in
right) exec moecheck-kernels-host w4a16 ;;
crash) head -c 8 | moecheck-kernels-host w4a16 ;;
hang) sleep 60 | moecheck-kernels-host w4a16 ;;
*) exec moecheck-faulty w4a16 "$kind" ;;
esac
END
chmod +x "$SERVE"

# candidates KIND...: makes v1, v2... and list.txt.
candidates() {
    local number=0 kind
    rm -rf v[0-9]* list.txt "$STARTS" out
    for kind in "$@"; do
        mkdir "v$((++number))"
        echo "$kind" >"v$number/kind"
        echo "v$number" >>list.txt
    done
}

# bisect_list STATUS ARGUMENT...
bisect_list() {
    expect "$1" moecheck bisect --list list.txt --subject "$SERVE {}" --case "$CASE" --out out "${@:2}"
}

last_line() {
    same "$(tail -n 1 "$scratch/output.txt")" "$1"
}

judged_at_most() {
    (($(wc -l <"$STARTS") <= $1)) || fail "$(wc -l <"$STARTS") candidates were judged, and $1 are allowed"
}
