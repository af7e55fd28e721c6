#!/usr/bin/env bash
# bisect --git and --step, on a generated repository of 64 commits.
# shellcheck source=tests/support/bisect.sh
source "$MOECHECK_SOURCE/tests/support/bisect.sh"

export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@example.com
export GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@example.com
git init -q -b main repository
cd repository
for number in {1..64}; do
    if ((number < 41)); then echo right; else echo clamp-dropped; fi >source
    case $number in
    16 | 31 | 32 | 33 | 48 | 57) echo "exit 1" ;;
    *) echo "cp source kind; echo changed by the build >>source" ;;
    esac >build.sh
    git add source build.sh
    git commit -q --allow-empty -m "Change $number"
    git tag "c$number"
done
commit() { git rev-parse "c$1"; }
flags=(--build 'sh build.sh' --subject "$SERVE ." --case "$CASE")

echo "not committed" >>source
state() { git status --porcelain --branch && git diff && git worktree list && git for-each-ref; }
before=$(state)
expect 0 moecheck bisect --git c1..HEAD "${flags[@]}"
last_line "first bad: $(commit 41)"
printed "last good: $(commit 40)"
printed "Change 41"
printed "--build exited with status 1"
judged_at_most 12
same "$(state)" "$before"
git checkout -q source

# In a partial clone with no network, git finds the commit and then dies while it shows its changes.
mkdir "$scratch/partial"
# shellcheck disable=SC2016 # it is the script's text
printf '#!/bin/bash\nout=$(%q "$@") || exit\necho "$out"\n[[ $out != *"first bad commit"* ]]\n' "$(command -v git)" >"$scratch/partial/git"
chmod +x "$scratch/partial/git"
PATH=$scratch/partial:$PATH expect 0 moecheck bisect --git c39..c43 "${flags[@]}"
last_line "first bad: $(commit 41)"

# The commits next to the boundary do not build.
expect 3 moecheck bisect --git c38..c44 --prepare "[ {} != $(commit 40) ] && [ {} != $(commit 41) ]" "${flags[@]}"
last_line "first bad: one of the range $(commit 40), $(commit 41), $(commit 42)"

# The fault arrives on a side branch.
git checkout -q -b side c10
echo clamp-dropped >source
git commit -qam "Tune the GLU"
culprit=$(git rev-parse HEAD)
git commit -q --allow-empty -m "Follow up"
git checkout -q -b merged c14
git merge -q --no-edit side
expect 0 moecheck bisect --git c8..merged --repo . "${flags[@]}"
last_line "first bad: $culprit"

expect 2 moecheck bisect --git c9..c2 "${flags[@]}"
printed "the good one comes first"
expect 2 moecheck bisect --git c1..nowhere "${flags[@]}"
printed "'nowhere' is not a commit"

git checkout -q main
git bisect start c50 c28 >/dev/null
expect 0 git bisect run moecheck bisect --step --cleanup 'git checkout -q source' "${flags[@]}"
printed "$(commit 41) is the first bad commit"
git bisect reset >/dev/null 2>&1

step() {
    echo "$2" >kind
    expect "$1" moecheck bisect --step --subject "$SERVE ." --case "$CASE" "${@:3}"
}
step 0 right
step 1 clamp-dropped
step 125 unstartable
step 125 crash
step 1 crash --cause crash
step 128 right --tokens 4
step 128 right --case hiden=64
CASE=hidden=512,intermediate=64,experts=8,top_k=8,tokens=16,data=normal
expect 0 moecheck run --kernel w4a16 --device host --case "$CASE" --recipe gemm1=f32,glu=f32 --out ../base
step 0 right --recipe gemm1=f32,glu=f32 --baseline ../base
step 1 bf16-accumulate --recipe gemm1=f32,glu=f32 --baseline ../base
