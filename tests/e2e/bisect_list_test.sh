#!/usr/bin/env bash
# bisect --list: finds the first bad candidate, and never blames one that is only broken.
# shellcheck source=tests/support/bisect.sh
source "$MOECHECK_SOURCE/tests/support/bisect.sh"

# 64 candidates, a tenth of which do not start, the middle ones among them.
for first_bad in 2 41 64; do
    kinds=()
    for number in {1..64}; do
        case $number in
        16 | 31 | 32 | 33 | 34 | 48 | 57) kinds+=(unstartable) ;;
        *) if ((number < first_bad)); then kinds+=(right); else kinds+=(clamp-dropped); fi ;;
        esac
    done
    candidates "${kinds[@]}"
    bisect_list 0
    last_line "first bad: v$first_bad"
    printed "last good: v$((first_bad - 1))"
    judged_at_most 12
done
printed "mismatch (clamp-dropped)"
grep -qE "env.fault +\(none\) +clamp-dropped" output.txt || fail "the environments were not compared"
contains out/bisect.md "first bad: v64"
same "$(column out/bisect.csv outcome | sed -n 1,3p | xargs)" "good bad skipped"

# A finished bisect is not overwritten, nor taken for the answer to another question.
bisect_list 2
printed "holds a finished bisect"
bisect_list 2 --seed 5
printed "differs in its cases"

# A crash is not the failure being chased, so the answer is a range.
candidates right right crash unstartable clamp-dropped clamp-dropped
bisect_list 3
printed "not the failure being chased: crash"
last_line "first bad: one of the range v3, v4, v5"
# Once a skipped candidate is mended, --resume tries it again.
echo right >v4/kind
bisect_list 0 --resume
last_line "first bad: v5"

# Here it is, and wrong values are not.
candidates right clamp-dropped right crash crash
bisect_list 0
last_line "first bad: v4"

candidates right right flaky clamp-dropped
bisect_list 3
last_line "first bad: unknown, since v3 is flaky"

candidates clamp-dropped right clamp-dropped
bisect_list 3
last_line "first bad: unknown, since the good end fails too"
candidates right clamp-dropped right
bisect_list 3
last_line "first bad: unknown, since the bad end is no worse than the good end"
candidates unstartable right clamp-dropped unstartable
bisect_list 0
last_line "first bad: v3"

# Lost accuracy: under a recipe that allows a bf16 sum, every candidate passes.
candidates right right right bf16-accumulate bf16-accumulate
CASE=hidden=512,intermediate=64,experts=8,top_k=8,tokens=16,data=normal bisect_list 0 --recipe gemm1=f32,glu=f32
printed "the RMS error grew"
last_line "first bad: v4"

# --cleanup follows a failed --prepare and a timeout too, and digests are recorded.
candidates right right hang right clamp-dropped
# shellcheck disable=SC2016
bisect_list 0 --timeout 0.5 --start-timeout 20 --cleanup 'echo {} >>cleaned.txt' \
    --prepare 'echo {} >>prepared.txt; [ {} != v1 ] && echo "Digest: sha256:$(echo {} | sha256sum)"'
printed "skipped  v1  --prepare exited with status 1"
last_line "first bad: v5"
cmp prepared.txt cleaned.txt
contains output.txt "sha256:$(echo v4 | sha256sum | cut -c 1-64)"

# After Ctrl-C or a kill, nothing that was judged is judged again, and the clean-up is made up for.
for signal in INT:3 KILL:137; do
    candidates right right right right right clamp-dropped clamp-dropped clamp-dropped clamp-dropped
    rm -f cleaned.txt prepared.txt stopped
    stop="echo {} >>prepared.txt; [ {} != v7 ] || [ -e stopped ] || { touch stopped; kill -${signal%:*} \$PPID; sleep 5; }"
    bisect_list "${signal#*:}" --prepare "$stop" --cleanup 'echo {} >>cleaned.txt'
    bisect_list 0 --prepare "$stop" --cleanup 'echo {} >>cleaned.txt'
    last_line "first bad: v6"
    same "$(head -n 5 "$STARTS" | xargs)" "v1 v9 v5 v7 v6"
    cmp prepared.txt cleaned.txt
done

# A candidate's text is never shell syntax, in whatever quotes {} stands.
candidates right clamp-dropped
# shellcheck disable=SC2016
awkward='a b;$(touch hit)`touch hit`"'\''&*'
mv v2 "$awkward"
printf '\xef\xbb\xbf# saved on Windows\r\nv1 \r\n\r\n%s\r\n' "$awkward" >list.txt
bisect_list 0 --prepare "test -d {} && test -d \"./{}\" && test -d './{}'"
last_line "first bad: $awkward"
rm -r out
bisect_list 2 --prepare "sh -c 'test -d {}'"
printed "a second shell"
[[ ! -e hit ]] || fail "a candidate ran as a command"

printf 'v1\nv2\nv1\n' >list.txt
bisect_list 2
printed "list.txt:3: 'v1' is also on line 1"
