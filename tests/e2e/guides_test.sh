#!/usr/bin/env bash
# Runs the commands of the three workflow guides, and the steps of the two CI examples, in a small repository.
# docker, sbatch, gh, buildkite-agent and the Python that would import aiter are stand-ins.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"
scripts=$MOECHECK_SOURCE/tests/reports/scripts.py
export PATH=$MOECHECK_SOURCE/tests/reports/stand-ins:$PATH MOECHECK_PYTHON=kernel-python CALLS=$scratch/calls.txt
export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@example.com
export GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@example.com

# commit_kernel COMMAND
commit_kernel() {
    printf '#!/bin/sh\nexec %s\n' "$1" >kernel.sh
    git add -A
    git commit -q --allow-empty -m "Change the kernel"
}

git init -q -b main repository
cd repository
printf '.PHONY: my-kernel\nmy-kernel:\n\tinstall kernel.sh my-kernel\n' >Makefile
printf '%s\n' hidden,intermediate,experts,top_k,tokens,limit,data '64|96|128,64,4,2,4,7,normal' >cases.csv
cp "$MOECHECK_SOURCE"/examples/{slurm-array.sh,known-failures.csv} .
commit_kernel "moecheck-kernels-host w4a16"
git tag v1.0
git switch -q -c my-change
commit_kernel "moecheck-kernels-host w4a16"
commit_kernel "moecheck-faulty w4a16 clamp-dropped"
culprit=$(git rev-parse HEAD)
commit_kernel "moecheck-faulty w4a16 clamp-dropped"

# follow NAME: in a fresh clone.
follow() {
    git clone -q "$scratch/repository" "$scratch/$1"
    cd "$scratch/$1"
    python3 "$scripts" guide "$MOECHECK_SOURCE/docs/$1.md" >"$scratch/guide.sh"
    expect 0 bash -e "$scratch/guide.sh"
}

follow gate
printed "Regressed: 3 new failures"
printed "No regression: 3 known failures"
contains gate/junit.xml 'failures="3"'

follow bisect
printed "first bad: rocm/vllm-dev:nightly_0604"
printed "sha256:$(echo rocm/vllm-dev:nightly_0603 | sha256sum | cut -c 1-64)"
printed "first bad: $culprit"
printed "$culprit is the first bad commit"
same "$(grep -c 'docker rmi' "$CALLS")" "$(grep -c 'docker pull' "$CALLS")"

follow reports
printed "Shard 2/2 is missing"
same "$(column cluster-report/host.csv verdict | xargs)" "pass pass pass"

/usr/bin/python3 -c 'import yaml' 2>/dev/null || skip "the CI examples need python3-yaml"

# run_example FILE STATUS: with the small cases in place of the gate suite.
run_example() {
    /usr/bin/python3 "$scripts" pipeline "$MOECHECK_SOURCE/examples/$1" |
        sed "s|--suite gate|--cases $scratch/repository/cases.csv|; s|fp8_static|bf16|" >"$scratch/pipeline.sh"
    : >"$CALLS"
    expect "$2" bash "$scratch/pipeline.sh"
}

for change in v1.0:0:"No regression" my-change:1:"Regressed"; do
    IFS=: read -r revision status verdict <<<"$change"
    mkdir "$scratch/ci-$revision" && cd "$scratch/ci-$revision"
    git clone -q --branch main ../repository base
    git clone -q --branch "$revision" ../repository new 2>/dev/null
    RUNNER_TEMP=$PWD GITHUB_STEP_SUMMARY=summary.md PULL_REQUEST=1 run_example github-actions.yml "$status"
    contains summary.md "$verdict"
    contains "$CALLS" "gh pr comment 1"
    contains moecheck/report/summary.csv w4a16
    cd new
    BUILDKITE_PULL_REQUEST_BASE_BRANCH=main run_example buildkite.yml "$status"
    contains "$CALLS" "$verdict"
done

# A base that crashes in every row does not let a wrong kernel in.
cd "$scratch/repository"
git switch -q main
commit_kernel "env MOCK_ALL=crash $MOECHECK_BUILD/tests/mock-subject 'moecheck-kernels-host w4a16'"
git switch -q -c zeros
commit_kernel "env MOCK_ALL=zero $MOECHECK_BUILD/tests/mock-subject 'moecheck-kernels-host w4a16'"
mkdir "$scratch/ci-zeros" && cd "$scratch/ci-zeros"
git clone -q --branch main ../repository base
git clone -q --branch zeros ../repository new
RUNNER_TEMP=$PWD GITHUB_STEP_SUMMARY=summary.md PULL_REQUEST=1 run_example github-actions.yml 1
cd new
BUILDKITE_PULL_REQUEST_BASE_BRANCH=main run_example buildkite.yml 1
contains "$CALLS" "3 new failures"
