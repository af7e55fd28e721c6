#!/bin/bash
# No result is lost or overwritten: locks, signals, a full disk, --resume and --shard.
# shellcheck source=tests/harness/mock.sh
. "$MOECHECK_SOURCE/tests/harness/mock.sh"

# Everything but the time that each row took.
rows() {
    python3 -c 'import csv, sys
for path in sys.argv[1:]:
    for row in csv.DictReader(open(path + "/results.csv", newline="")): print({**row, "seconds": ""})' "$@"
}

run=(moecheck run --subject "$mock" --case "$small,opt.mock=a|b|hang|c")
touch released
expect 0 "${run[@]}" --out unbroken
expect 2 "${run[@]}" --out unbroken
printed "already holds a run"

for signal in INT TERM KILL; do
    rm released
    "${run[@]}" --out "$signal" >stopped.txt 2>&1 &
    eventually test -e pids
    expect 2 "${run[@]}" --out "$signal" --resume
    status=0
    kill "-$signal" $!
    wait $! || status=$?
    same "$status" "$([[ $signal == KILL ]] && echo 137 || echo 3)"
    no_process_is_left
    same "$(values "$signal" verdict)" "pass pass"
    contains "$signal/env.csv" incomplete
    expect 1 moecheck compare unbroken "$signal"
    touch released
    expect 0 "${run[@]}" --out "$signal" --resume
    same "$(rows "$signal")" "$(rows unbroken)"
done

# A limit on file size stands in for a full disk.
many=(moecheck run --subject "$mock" --case "$small,seed=1|2|3|4|5|6|7|8")
expect 0 "${many[@]}" --out roomy
expect 3 prlimit --fsize=2048 "${many[@]}" --out full
printed "File too large"
expect 0 "${many[@]}" --out full --resume
same "$(rows full)" "$(rows roomy)"

# A resumed run remembers its failures, and refuses to mix in anything else.
expect 1 moecheck run --subject "$mock" --case "$small,opt.mock=wrong-value" --out failed
expect 1 moecheck run --subject "$mock" --case "$small,opt.mock=wrong-value" --out failed --resume
cp -r unbroken before
expect 2 "${run[@]}" --out unbroken --resume --seed 1
expect 2 "${run[@]}" --out unbroken --resume --recipe glu=bf16
expect 2 "${run[@]}" --out unbroken --resume --shard 1/2
expect 2 env MOCK_NAME=other "${run[@]}" --out unbroken --resume
expect 2 env MOCK_VERSION=2 "${run[@]}" --out unbroken --resume
printed "version was '1' and is '2'"
diff -r -x '*.log' before unbroken

for shard in 1 2 3; do
    expect 0 "${many[@]}" --shard "$shard/3" --out "shards/$shard" --baseline roomy
done
same "$(rows shards/* | sort)" "$(rows roomy | sort)"
expect 3 "${many[@]}" --shard 9/9
printed "this shard is empty"
