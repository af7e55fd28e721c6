// The pictures: a failure's heat map, error against tokens, and a row's history.
const LEAST_ERROR = 2e-6;
const GREATEST_ERROR = 100;
const clampError = (error) => Math.min(Math.max(error ?? 0, LEAST_ERROR), GREATEST_ERROR);

function label(x, y, anchor, words) {
  return svg("text", { x, y, "text-anchor": anchor }, words);
}

// `cells` is like |0090|0090|: in ninths, how much of each cell lies outside the envelope.
function heatMap(tokens, hidden, cells) {
  const lines = cells.split("|").filter(Boolean);
  const [left, top, width, height] = [58, 4, 320, 72];
  const [cellWidth, cellHeight] = [width / lines[0].length, height / lines.length];
  const outlines = Array(10).fill("");
  lines.forEach((line, row) => {
    [...line].forEach((level, column) => {
      const corner = `${left + column * cellWidth} ${top + row * cellHeight}`;
      outlines[level] += `M${corner}h${cellWidth}v${cellHeight}h${-cellWidth}z`;
    });
  });
  const shade = (d, level) => (level && d ? svg("path", { d, class: "heat", opacity: 0.25 + level / 14 }) : null);
  const description = "Elements outside the envelope, by token and column; a stronger shade means more";
  return svg(
    "svg", { viewBox: "0 0 380 94", class: "heat-map", role: "img" },
    svg("title", {}, description),
    svg("rect", { x: left, y: top, width, height, class: "frame" }),
    outlines.map(shade),
    label(left - 5, top + 10, "end", "token 0"),
    tokens > 1 ? label(left - 5, top + height - 1, "end", count(tokens - 1)) : null,
    label(left, top + height + 14, "start", "column 0"),
    label(left + width, top + height + 14, "end", count(hidden - 1)),
  );
}

function logScale(least, greatest, from, to) {
  const span = Math.log(greatest / least);
  return (value) => (span ? from + ((to - from) * Math.log(value / least)) / span : (from + to) / 2);
}

function marker(x, y, failed, words) {
  const sign = failed
    ? svg("path", { d: `M${x - 4} ${y - 4}l8 8m0-8l-8 8`, class: "cross" })
    : svg("circle", { cx: x, cy: y, r: 2.5, class: "dot" });
  return fill(sign, {}, [svg("title", {}, words)]);
}

const pathThrough = (points) => `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}`;

function decadesAround(errors) {
  const low = Math.ceil(Math.log10(errors.reduce((a, b) => Math.min(a, b)))) - 1;
  const high = Math.floor(Math.log10(errors.reduce((a, b) => Math.max(a, b)))) + 1;
  const step = Math.ceil((high - low) / 4);
  return Array.from({ length: Math.ceil((high - low) / step) + 1 }, (_, index) => 10 ** (low + index * step));
}

// Labels for those token counts that have room for one.
function tokenLabels(points, x, y) {
  let free = 0;
  return points.map(({ tokens }) => {
    const halfWidth = 3.5 * String(tokens).length + 3;
    if (x(tokens) - halfWidth < free) return null;
    free = x(tokens) + halfWidth;
    return label(x(tokens), y, "middle", String(tokens));
  });
}

// `points` are {tokens, rms, envelope, failed}, in order of tokens. A failure with no figure sits at the top.
function ladderChart(points) {
  const [left, right, top, bottom] = [50, 292, 8, 108];
  const measured = points.filter(({ rms }) => rms !== null);
  const errors = measured.flatMap(({ rms, envelope }) => [clampError(rms), clampError(envelope)]);
  const decades = decadesAround(errors.length ? errors : [0.003]);
  const x = logScale(points[0].tokens, points.at(-1).tokens, left + 10, right - 10);
  const scale = logScale(decades[0], decades.at(-1), bottom, top);
  const y = (error) => (error === null ? top : scale(clampError(error)));
  const ceiling = measured.map(({ tokens, envelope }) => [x(tokens), y(envelope ?? 0)]);
  const band = ceiling.length && [[left, bottom], [left, ceiling[0][1]], ...ceiling, [right, ceiling.at(-1)[1]], [right, bottom]];
  const about = ({ tokens, rms, envelope }) =>
    `${counted(tokens, "token")}: ${rms === null ? "no output" : `error ${percent(rms)}, envelope ${percent(envelope)}`}`;
  return svg(
    "svg", { viewBox: "0 0 300 126", role: "img", "aria-label": "RMS error and envelope against tokens" },
    svg("rect", { x: left, y: top, width: right - left, height: bottom - top, class: "frame" }),
    decades.map((error) => svg("path", { d: `M${left} ${scale(error)}H${right}`, class: "grid" })),
    decades.map((error) => label(left - 4, scale(error) + 4, "end", percent(error))),
    tokenLabels(points, x, bottom + 14),
    band ? svg("path", { d: pathThrough(band), class: "envelope" }) : null,
    band ? svg("path", { d: pathThrough(measured.map(({ tokens, rms }) => [x(tokens), y(rms)])), class: "error" }) : null,
    points.map((point) => marker(x(point.tokens), y(point.rms), point.failed, about(point))),
  );
}

// At least a factor of two tall, so that noise looks flat.
function sparkline(history) {
  const errors = history.map((row) => clampError(row.rms));
  const least = Math.min(...errors);
  const y = logScale(least, Math.max(...errors, 2 * least), 19, 5);
  const points = errors.map((error, index) => [5 + (110 * index) / (history.length - 1), y(error)]);
  const about = (row) => `${row.run.started || row.run.path}: ${row.verdict} ${percent(row.rms)}`;
  return svg(
    "svg", { viewBox: "0 0 120 24", class: "spark", role: "img", "aria-label": "RMS error in each run" },
    svg("path", { d: pathThrough(points), class: "error" }),
    history.map((row, index) => marker(...points[index], row.verdict === "fail", about(row))),
  );
}
