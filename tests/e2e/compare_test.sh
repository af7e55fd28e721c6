#!/usr/bin/env bash
# compare and report on real runs: shards, incomplete folders, plans, and the files that CI systems read.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

cat >cases.csv <<'END'
name,hidden,intermediate,experts,top_k,tokens,limit,data
"=<clamped> & ""quoted""",64,64,4,2,4,7,normal
wide,512,64,8,8,16,inf,normal
narrow,96,64,4,2,4,inf,normal
END
# judge STATUS FOLDER ARGUMENT...
judge() {
    expect "$1" moecheck run --kernel w4a16 --device host --cases cases.csv --out "$2" "${@:3}"
}
judge 0 base
judge 1 broken --fault clamp-dropped

judge 0 again
expect 0 moecheck compare base again
printed "No regression: 3 unchanged"
expect 1 moecheck compare base broken --out gate
same "$(head -n 1 output.txt)" "Environment changes"
printed "clamp-dropped"
same "$(column gate/compare.csv change | sed -n 1p)" "new failure"
contains gate/compare.md '&lt;clamped&gt; &amp; "quoted"'
replay=$(python3 -c 'import xml.etree.ElementTree as tree
failed = tree.parse("gate/junit.xml").findall(".//testcase[failure]")
assert failed[0].get("name").startswith("=<clamped> & \"quoted\" [hidden=64,")
print(failed[0].find("failure").text)')
expect 1 sh -c "$replay"
printed "clamp-dropped"

printf 'Kernel;Arch;Case;Reason\r\nw4a16;;limit=7;soon\r\nw4a16;MI355X;*;elsewhere\r\n' >known.csv
expect 0 moecheck compare broken base --known-failures known.csv --ignore label
printed "Known failures that now pass"
printed "known.csv:3: w4a16, gfx950"

# A bf16 running sum passes under a recipe that allows it, but is less accurate.
judge 0 loose --recipe gemm1=f32,glu=f32
judge 0 rounded --recipe gemm1=f32,glu=f32 --fault bf16-accumulate
expect 1 moecheck compare loose rounded
printed "the RMS error grew"

judge 0 reseeded --seed 1
expect 3 moecheck compare base reseeded --out gate
printed "another seed"
contains gate/junit.xml 'errors="1"'

# A folder that has every row still does not pass until it says that it is complete.
cp -r base unfinished
sed -i 's/^status,complete/status,incomplete/' unfinished/env.csv
expect 3 moecheck compare base unfinished
printed "unfinished is incomplete"
expect 3 moecheck compare unfinished base
cp -r base shortened
sed -i '$d' shortened/results.csv
expect 3 moecheck compare shortened shortened
printed "fewer rows than were written"
expect 1 moecheck compare base shortened
printed "1 lost"

judge 0 shards/1 --shard 1/3
judge 0 shards/3 --shard 3/3
expect 3 moecheck compare shards shards
printed "Shard 2/3 is missing for w4a16 on host"
# Another arch's shard does not fill the gap.
judge 0 second --shard 2/3
cp -r second shards/other-arch
sed -i 's/,host/,gfx950/' shards/other-arch/*.csv
expect 3 moecheck report shards --out report
printed "Shards 1/3, 3/3 are missing for w4a16 on gfx950"
contains report/summary.md "Shard 2/3 is missing for w4a16 on host"
contains report/summary.md "not run"
rm -r shards/other-arch
mv second shards/2
expect 0 moecheck compare base shards
printed "3 unchanged"

# The newest run counts, wherever it is named; a report's tables read back as runs.
sed -i 's/^started,[^,]*/started,2020-01-01T00:00:00Z/' broken/env.csv
expect 0 moecheck report base broken --out report
same "$(column report/summary.csv verdict | xargs)" "pass pass pass"
cmp base/results.csv report/host.csv
expect 0 moecheck compare report/host.csv base

# An arch's name is the subject's to choose.
printf 'kernel,arch,spec,verdict\nk,../up,s=1,pass\nk,summary,s=1,pass\nk,SUMMARY,s=2,pass\nk,_._up,s=1,pass\n' >archs.csv
expect 0 moecheck report archs.csv --out archs
same "$(cd archs && printf '%s\n' *.csv | LC_ALL=C sort | xargs)" "_._up.csv _._up_2.csv summary.csv summary_2.csv"

printf '%s\n' spec,arch,backend,padded_hidden,padded_intermediate,verdict,cause,message \
    tp=2,gfx950,a,3072,1536,pass,, tp=4,gfx950,a,3072,768,pass,, >plan.csv
mkdir plan-before plan-after
cp plan.csv plan-before
sed 's/1536,pass,,/1440,fail,reshape,cannot swizzle/; s/a,3072,768/b,3072,768/' plan.csv >plan-after/plan.csv
expect 1 moecheck compare plan-before plan-after
printed "reshape: cannot swizzle"
printed "to 'b padded_hidden=3072 padded_intermediate=768'"
expect 0 moecheck plan --case model=gpt-oss-20b --arch gfx942 --out planned
cp -r planned replanned
expect 0 moecheck compare planned replanned
expect 2 moecheck compare planned base
printed "a plan cannot be compared with a run"

mkdir empty
expect 2 moecheck compare base empty
printed "there is no results.csv"
