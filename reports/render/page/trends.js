// Rows taken together: error against tokens, drift across runs, and what codecs cost.
const hasFailure = (rows) => rows.some((row) => row.verdict === "fail");

function ladderCard({ rows, rungs }) {
  const points = [...rungs].sort(([a], [b]) => a - b).map(([tokens, alike]) => {
    const { rms, envelope } = worstRow(alike);
    return { tokens, rms, envelope, failed: hasFailure(alike) };
  });
  const { kernel, machine, model, data } = rows[0];
  const subtitle = html("p", { class: "quiet" }, data ? `${model}, ${data} data` : model);
  return html("article", { class: "card" }, html("h3", {}, `${kernel} on ${machine}`), subtitle, ladderChart(points));
}

// Data families have errors of different sizes, so each has its own chart.
function drawLadders(rows) {
  const usable = rows.filter((row) => !row.codec && row.tokens > 0 && (row.rms !== null || row.verdict === "fail"));
  const groups = groupBy(usable, (row) => `${row.kernel}\n${row.machine}\n${row.model}\n${row.data}`);
  const ladders = [...groups.values()].map((group) => {
    const rungs = groupBy(group, (row) => row.tokens);
    const rank = (rungs.size > 1 ? 0 : 4) + (group[0].data === "normal" ? 0 : 2) + (hasFailure(group) ? 0 : 1);
    return { rows: group, rungs, rank };
  });
  ladders.sort((a, b) => a.rank - b.rank || b.rungs.size - a.rungs.size);
  return ladders.length ? pagedCards(ladders, 8, ladderCard) : null;
}

const SPARKLINE_RUNS = 30;

// Labels are left out of the key, since people also use them for dates and versions.
function findHistories() {
  const groups = runs.length > 1 ? groupBy(everyRow, (row) => `${row.kernel}\n${row.arch}\n${row.spec}`) : new Map();
  const histories = [...groups.values()].filter((history) => history.length > 1).map((history) => {
    const [first, last] = [history[0], history.at(-1)];
    const ratio = first.rms === null || last.rms === null ? null : clampError(last.rms) / clampError(first.rms);
    const changed = history.some((row) => row.verdict !== last.verdict);
    return { history, first, last, ratio, weight: (changed ? 1000 : 0) + Math.abs(Math.log(ratio ?? 1)) };
  });
  return histories.sort((a, b) => b.weight - a.weight);
}
const histories = findHistories();

const DRIFT_COLUMNS = [
  verdictColumn(({ last }) => last),
  ...caseColumns(({ last }) => last),
  { title: "runs", value: ({ history }) => history.length, numeric: true, show: ({ history }) => sparkline(history.slice(-SPARKLINE_RUNS)) },
  percentColumn("first", ({ first }) => first.rms),
  percentColumn("last", ({ last }) => last.rms),
  { title: "change", value: ({ ratio }) => ratio, numeric: true, show: ({ ratio }) => (ratio ? `×${ratio.toPrecision(3)}` : "") },
];
const driftOrder = {};

function historyCard({ history }) {
  const entry = (row) => [row.run.started || "undated", `${row.verdict} ${percent(row.rms)} in ${row.run.path}`];
  return html("div", { class: "card" }, facts(history.map(entry)), html("code", { class: "replay" }, replayCommand(history.at(-1))));
}

function drawDrift(matches) {
  const shown = histories.filter(({ last }) => matches(last));
  return shown.length ? sortableTable(shown, DRIFT_COLUMNS, driftOrder, 10, historyCard) : null;
}

const CODEC_COLUMNS = [
  verdictColumn((row) => row),
  textColumn("kernel", (row) => row.kernel),
  textColumn("arch", (row) => row.machine),
  textColumn("codec", (row) => row.codec),
  { title: "ranks", value: (row) => Number(specValue(row.spec, "tp")), numeric: true },
  textColumn("data", (row) => row.data),
  percentColumn("RMS error", (row) => row.rms),
  percentColumn("largest", (row) => row.max),
  percentColumn("gain", (row) => row.gain),
];
const codecOrder = { title: "RMS error", direction: 1 };

function drawCodecs(rows) {
  const keyOf = (row) => [row.kernel, row.machine, row.codec, specValue(row.spec, "tp"), row.data, row.verdict].join("\n");
  const worst = [...groupBy(rows.filter((row) => row.codec && row.rms !== null), keyOf).values()].map(worstRow);
  return worst.length ? sortableTable(worst, CODEC_COLUMNS, codecOrder, 20, (row) => rowCard(row, false)) : null;
}
