// Single rows: the cards of failures, and the table of everything.
function mismatchTable(mismatches) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, { class: "number" }, String(cell ?? "NaN"))));
  const head = line("th", ["call", "token", "column", "got", "expected", "lo", "hi"]);
  return html("div", { class: "scroll" }, html("table", {}, head, mismatches.map((cells) => line("td", cells))));
}

function rowParticulars(row) {
  return [
    facts([
      ["outside", row.elements ? `${count(row.outside)} of ${counted(row.elements, "element")}` : ""],
      ["RMS error", percent(row.rms)], ["largest error", percent(row.max)], ["envelope", percent(row.envelope)],
      ["gain", percent(row.gain)], ["total error", percent(row.total)], ["basis", row.basis], ["recipe", row.recipe],
      ["activations", row.activations], ["findings", row.findings], ["left out", row.leftOut],
      ["time", row.seconds ? `${row.seconds} s` : ""], ["run", row.run.path],
    ]),
    row.mismatches?.length ? mismatchTable(row.mismatches) : null,
    html("code", { class: "replay" }, replayCommand(row)),
  ];
}

function rowCard(row, folded) {
  const [tokens, hidden, cells] = row.heat ?? [];
  const rank = Number(specValue(row.spec, "rank"));
  const what = [row.name, row.op !== "moe" && row.op, counted(row.tokens, "token"), row.data && `${row.data} data`, rank && `rank ${rank}`];
  const summary = html("summary", {}, "Worst elements and replay command");
  return html(
    "article", { class: "card" },
    html("h3", {}, badge(row.verdict, row.cause || row.verdict), ` ${row.kernel} on ${row.machine}`),
    html("p", { class: "quiet" }, what.filter(Boolean).join(", ")),
    row.dispatch ? html("p", { class: "quiet dispatch" }, row.dispatch) : null,
    cells === undefined ? null : heatMap(tokens, hidden, texts[cells]),
    row.diagnosis ? html("p", {}, "Diagnosis: ", html("strong", {}, row.diagnosis)) : null,
    row.message ? html("p", { class: "message" }, row.message) : null,
    folded ? html("details", {}, summary, rowParticulars(row)) : rowParticulars(row),
  );
}

// One of each kind of failure comes before the second of any.
function drawFailures(rows) {
  const failures = rows.filter((row) => row.verdict === "fail");
  const kinds = groupBy(failures, (row) => `${row.kernel}\n${row.machine}\n${row.cause}\n${row.diagnosis}`);
  const turns = [...kinds.values()].flatMap((kind) => kind.map((row, turn) => ({ row, turn })));
  turns.sort((a, b) => a.turn - b.turn);
  return turns.length ? pagedCards(turns, 6, ({ row }) => rowCard(row, true)) : null;
}

const verdictColumn = (rowOf) => ({
  title: "verdict",
  value: (item) => `${VERDICTS.indexOf(rowOf(item).verdict)} ${rowOf(item).cause}`,
  show: (item) => badge(rowOf(item).verdict, rowOf(item).cause || rowOf(item).verdict),
});

const caseColumns = (rowOf) => [
  textColumn("kernel", (item) => rowOf(item).kernel),
  textColumn("arch", (item) => rowOf(item).machine),
  textColumn("case", (item) => rowOf(item).name),
  { title: "tokens", value: (item) => rowOf(item).tokens, numeric: true },
  textColumn("data", (item) => rowOf(item).data),
];

const ROW_COLUMNS = [
  verdictColumn((row) => row),
  ...caseColumns((row) => row),
  percentColumn("RMS error", (row) => row.rms),
  percentColumn("largest", (row) => row.max),
  percentColumn("envelope", (row) => row.envelope),
  percentColumn("total error", (row) => row.total),
  textColumn("op", (row) => row.op),
  textColumn("basis", (row) => row.basis),
  textColumn("diagnosis", (row) => row.diagnosis),
];
const rowOrder = { title: "verdict", direction: 1 };

function drawRows(rows) {
  if (!rows.length) return html("p", {}, "No row matches.");
  return sortableTable(rows, ROW_COLUMNS, rowOrder, 25, (row) => rowCard(row, false));
}
