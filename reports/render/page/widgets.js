// Building blocks: elements, numbers, verdicts, pages and sortable tables.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const count = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

function percent(share) {
  if (share === null) return "";
  const value = Number((100 * share).toPrecision(3));
  const extreme = value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e6);
  return `${extreme ? value.toExponential(1) : value}%`;
}

const SIGNS = { fail: "✕", pass: "✓", inconclusive: "?", unsupported: "∅", "not-run": "·" };

function badge(verdict, words = verdict) {
  return html("span", { class: `verdict ${verdict}` }, `${SIGNS[verdict]} ${words}`);
}

function facts(pairs) {
  const given = pairs.filter(([, value]) => value !== "");
  return html("dl", {}, given.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));
}

// Draws one page of the items at a time, which keeps the document small however many there are.
function paged(items, size, draw) {
  const view = html("div");
  const pager = html("div", { class: "pager" });
  const range = html("span", { class: "quiet" });
  let start = 0;
  const previous = html("button", { type: "button", click: () => show(start - size) }, "Previous");
  const next = html("button", { type: "button", click: () => show(start + size) }, "Next");
  function show(from) {
    start = from;
    const end = Math.min(start + size, items.length);
    view.replaceChildren(draw(items.slice(start, end)));
    range.textContent = `${count(start + 1)}–${count(end)} of ${count(items.length)}`;
    previous.disabled = start === 0;
    next.disabled = end === items.length;
  }
  show(0);
  if (items.length > size) pager.append(previous, next, range);
  return html("div", {}, view, pager);
}

function pagedCards(items, size, drawCard) {
  return paged(items, size, (page) => html("div", { class: "cards" }, page.map(drawCard)));
}

// Texts are ranked once, since comparing them is slow. Blanks go last either way.
function sortedBy(items, column, direction) {
  const values = items.map(column.value);
  const ranks = column.numeric ? null : new Map([...new Set(values)].sort(byName).map((text, rank) => [text, rank]));
  const keyOf = (value) => (value === null || value === "" ? Infinity : direction * (ranks ? ranks.get(value) : value));
  const keys = values.map(keyOf);
  return items.map((_, index) => index).sort((a, b) => keys[a] - keys[b] || a - b).map((index) => items[index]);
}

function tableLine(item, columns, details) {
  const cell = (column) => {
    const content = column.show ? column.show(item) : column.value(item);
    return html("td", column.numeric ? { class: "number" } : {}, content);
  };
  const line = html("tr", { class: "opens", tabindex: 0, "aria-expanded": false }, columns.map(cell));
  const toggle = () => {
    const wasOpen = line.getAttribute("aria-expanded") === "true";
    line.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) line.nextSibling.remove();
    else line.after(html("tr", { class: "opened" }, html("td", { colspan: columns.length }, details(item))));
  };
  return fill(line, { click: toggle, keydown: (event) => event.key === "Enter" && toggle() }, []);
}

// A column is {title, value, show?, numeric?}. `order` is {title, direction}; a click changes it, so it outlasts a redraw.
function sortableTable(items, columns, order, size, details) {
  const holder = html("div");
  function heading(column) {
    const chosen = column.title === order.title;
    const choose = () => {
      order.direction = chosen ? -order.direction : column.numeric ? -1 : 1;
      order.title = column.title;
      draw();
      holder.querySelector("[aria-sort$=ending] button").focus();
    };
    const sort = !chosen ? "none" : order.direction > 0 ? "ascending" : "descending";
    const button = html("button", { type: "button", click: choose }, column.title);
    return html("th", { scope: "col", "aria-sort": sort, class: column.numeric ? "number" : "" }, button);
  }
  function drawPage(page) {
    const head = html("thead", {}, html("tr", {}, columns.map(heading)));
    const body = html("tbody", {}, page.map((item) => tableLine(item, columns, details)));
    return html("div", { class: "scroll" }, html("table", { class: "sortable" }, head, body));
  }
  function draw() {
    const column = columns.find(({ title }) => title === order.title);
    holder.replaceChildren(paged(column ? sortedBy(items, column, order.direction) : items, size, drawPage));
  }
  draw();
  return holder;
}

const textColumn = (title, value) => ({ title, value });
const percentColumn = (title, value) => ({ title, value, numeric: true, show: (item) => percent(value(item)) });
