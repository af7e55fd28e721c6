// The header, the environments, and the filters that drive every other section.
const form = document.getElementById("filters");
const CHOICES = ["kernel", "machine", "model", "op", "data", "basis", "verdict"];
const SEARCHED = ["kernel", "machine", "model", "name", "spec", "cause", "diagnosis", "message", "dispatch", "recipe", "findings"];

// A section with nothing to show is hidden.
function showSection(id, content) {
  const section = document.getElementById(id);
  section.hidden = !content;
  section.querySelector(".content").replaceChildren(content ?? "");
}

function matcher(fields, search) {
  const chosen = fields.map((field) => [field, form.elements[field].value]).filter(([, value]) => value);
  const patterns = search.split(/\s+/).filter(Boolean).map((word) => new RegExp(word.replace(/[^\w]/g, "\\$&"), "i"));
  return (row) =>
    chosen.every(([field, value]) => row[field] === value) &&
    patterns.every((pattern) => SEARCHED.some((field) => pattern.test(row[field])));
}

function setFilters(values) {
  for (const [field, value] of Object.entries(values)) form.elements[field].value = value;
  drawSections();
}

function drawSections() {
  const matches = matcher(CHOICES, form.elements.search.value);
  const rows = currentRows.filter(matches);
  // The other filters would make rows that they hide look as if they had not run.
  showSection("matrix", drawMatrix(currentRows.filter(matcher(["kernel", "machine", "model", "op"], "")), setFilters));
  showSection("failures", drawFailures(rows));
  showSection("ladders", drawLadders(rows));
  showSection("drift", drawDrift(matches));
  showSection("codecs", drawCodecs(rows));
  showSection("rows", drawRows(rows));
}

function environmentEntry(run) {
  const subjects = groupBy(run.facts, ([kernel, arch]) => (kernel ? `${kernel} on ${arch}` : "The run"));
  const card = ([title, entries]) =>
    html("div", { class: "card" }, html("h3", {}, title), facts(entries.map(([, , key, value]) => [key, value])));
  const about = html("span", { class: "quiet" }, ` ${[run.started, run.status].filter(Boolean).join(", ")}`);
  const summary = html("summary", {}, run.path, about);
  return html("details", {}, summary, html("div", { class: "cards" }, [...subjects].map(card)));
}

function drawFixedParts() {
  const totals = countVerdicts(currentRows).map(([verdict, number]) => badge(verdict, `${count(number)} ${verdict}`));
  document.getElementById("totals").append(...totals);
  const latest = runs.at(-1).started.slice(0, 10);
  const origin = [counted(runs.length, "run"), latest && `latest ${latest}`, `moecheck ${packed.version}`];
  document.getElementById("origin").append(origin.filter(Boolean).join(" · "));
  const emulated = distinct(currentRows, "arch").filter((arch) => arch.endsWith("-emu"));
  if (emulated.length) document.getElementById("emulated").append(`${emulated.join(", ")}: emulated, not confirmed on hardware.`);
  document.getElementById("gaps").hidden = !packed.gaps.length;
  document.querySelector("#gaps ul").append(...packed.gaps.map((gap) => html("li", {}, texts[gap])));
  const key = [...VERDICTS.map((verdict) => badge(verdict)), badge("not-run", "not run")];
  document.querySelector("#matrix .legend").append(...key, "Numbers count rows. Click a cell to see only its rows.");
  showSection("environments", paged(runs, 20, (page) => html("div", {}, page.map(environmentEntry))));
}

function connectFilters() {
  for (const field of CHOICES)
    for (const value of distinct(currentRows, field).filter(Boolean))
      form.elements[field].append(html("option", { value }, value));
  let pending;
  const drawAfter = (milliseconds) => {
    clearTimeout(pending);
    pending = setTimeout(drawSections, milliseconds);
  };
  form.elements.search.addEventListener("input", () => drawAfter(150));
  for (const field of CHOICES) form.elements[field].addEventListener("change", drawSections);
  form.addEventListener("reset", () => drawAfter(0));
  form.addEventListener("submit", (event) => event.preventDefault());
}

drawFixedParts();
connectFilters();
drawSections();
