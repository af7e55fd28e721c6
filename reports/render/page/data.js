// Unpacks the embedded results. Their texts are other people's, and only ever reach the page as text nodes.
const packed = JSON.parse(document.getElementById("data").textContent);
const texts = packed.texts;

const runs = packed.runs.map(([path, ...entries]) => {
  const facts = entries.map((entry) => entry.map((index) => texts[index]));
  const own = (name) => facts.find(([kernel, , key]) => !kernel && key === name)?.[3] ?? "";
  return { path: texts[path], facts, started: own("started"), status: own("status") };
});

function specValue(spec, key) {
  const start = spec.indexOf(`,${key}=`) + 1;
  if (!spec.startsWith(`${key}=`, start)) return "";
  const end = spec.indexOf(",", start);
  return spec.slice(start + key.length + 1, end < 0 ? undefined : end);
}

// In the order of put_row in page_data.c.
function readRow(cells) {
  let at = 0;
  const text = () => texts[cells[at++]];
  const value = () => cells[at++];
  const row = {
    kernel: text(), arch: text(), label: text(), model: text(), name: text(), data: text(), spec: text(),
    verdict: text(), cause: text(), diagnosis: text(), message: text(), recipe: text(), dispatch: text(),
    activations: text(), basis: text(), findings: text(), leftOut: text(), replayPrefix: text(),
    rms: value(), max: value(), envelope: value(), gain: value(), total: value(), seconds: value(),
    elements: value(), outside: value(), run: runs[value()], superseded: value() === 1,
    heat: value(), mismatches: value(), machine: "", tokens: 0, codec: "", op: "",
  };
  row.machine = row.label ? `${row.arch}, ${row.label}` : row.arch;
  row.tokens = Number(specValue(row.spec, "tokens"));
  row.codec = specValue(row.spec, "reduce").replace(/^none$/, "");
  row.op = specValue(row.spec, "op") || (row.codec ? "all-reduce" : "moe");
  return row;
}

const everyRow = packed.rows.map(readRow);
const currentRows = everyRow.filter((row) => !row.superseded);

const VERDICTS = ["fail", "pass", "inconclusive", "unsupported"];
const byName = new Intl.Collator("en", { numeric: true }).compare;

function groupBy(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (groups.has(key)) groups.get(key).push(row);
    else groups.set(key, [row]);
  }
  return groups;
}

function distinct(rows, field) {
  return [...new Set(rows.map((row) => row[field]))].sort(byName);
}

// [verdict, count] for those that occur; the first is the verdict of the rows as a whole.
function countVerdicts(rows) {
  const counts = new Map(VERDICTS.map((verdict) => [verdict, 0]));
  for (const row of rows) counts.set(row.verdict, counts.get(row.verdict) + 1);
  return [...counts].filter(([, count]) => count);
}

function worstRow(rows) {
  return rows.reduce((worst, row) => ((row.rms ?? -1) > (worst.rms ?? -1) ? row : worst));
}

function replayCommand(row) {
  return `${row.replayPrefix}'${row.spec.replaceAll("'", "'\\''")}'`;
}
