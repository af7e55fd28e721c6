// The overview: a line for each model, and a column for each kernel on each arch.
const MATRIX_LINES = 12;
const MATRIX_COLUMNS = 80;

function matrixCell(rows, choose) {
  if (!rows) return html("span", { class: "verdict not-run", title: "not run", "aria-label": "not run" }, SIGNS["not-run"]);
  const counts = countVerdicts(rows);
  const [verdict, agreeing] = counts[0];
  const words = counts.map(([name, number]) => `${count(number)} ${name}`).join(", ");
  const share = agreeing === rows.length ? count(agreeing) : `${count(agreeing)}/${count(rows.length)}`;
  const attributes = { type: "button", class: `verdict ${verdict}`, title: words, "aria-label": words, click: choose };
  return html("button", attributes, `${SIGNS[verdict]} ${share}`);
}

function matrixHead(kernels, machines) {
  const kernelHeading = (kernel) => html("th", { colspan: machines.length, scope: "colgroup", class: "group-start" }, kernel);
  const machineHeading = (machine, index) => html("th", { scope: "col", class: index ? "quiet" : "quiet group-start" }, machine);
  return html(
    "thead", {},
    html("tr", {}, html("td", { rowspan: 2 }), kernels.map(kernelHeading)),
    html("tr", {}, kernels.flatMap(() => machines.map(machineHeading))),
  );
}

// Those with a failure come first, so that none is off the edge or on a later page; all-reduces and bare shapes last.
function failingFirst(rows, field) {
  const failing = new Set(rows.filter((row) => row.verdict === "fail").map((row) => row[field]));
  const rank = (name) => (failing.has(name) ? 0 : 2) + (/^(\d|all-reduce)/.test(name) ? 1 : 0);
  return distinct(rows, field).sort((a, b) => rank(a) - rank(b));
}

function drawMatrix(rows, setFilters) {
  if (!rows.length) return null;
  const [allKernels, allMachines] = [failingFirst(rows, "kernel"), distinct(rows, "machine")];
  const machines = allMachines.slice(0, MATRIX_COLUMNS);
  const kernels = allKernels.slice(0, Math.floor(MATRIX_COLUMNS / machines.length));
  const cells = groupBy(rows, (row) => `${row.kernel}\n${row.machine}\n${row.model}`);
  const cell = (kernel, machine, model, index) => {
    const content = matrixCell(cells.get(`${kernel}\n${machine}\n${model}`), () => setFilters({ kernel, machine, model }));
    return html("td", index ? {} : { class: "group-start" }, content);
  };
  const line = (model) => {
    const results = kernels.flatMap((kernel) => machines.map((machine, index) => cell(kernel, machine, model, index)));
    return html("tr", {}, html("th", { scope: "row" }, model), results);
  };
  const table = (models) =>
    html("div", { class: "scroll" }, html("table", {}, matrixHead(kernels, machines), html("tbody", {}, models.map(line))));
  const cut = kernels.length < allKernels.length || machines.length < allMachines.length;
  const warning = cut ? html("p", {}, "Not every column fits. Choose a kernel or an arch to see the others.") : null;
  return html("div", {}, paged(failingFirst(rows, "model"), MATRIX_LINES, table), warning);
}
