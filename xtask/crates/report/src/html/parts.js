// Small pieces that every view is made of. Users' text only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = ["svg", "path", "line", "circle", "text"];
const LEAST_MORE = 100;
const COPIED_MS = 3000;

const find = selector => document.querySelector(selector);

// `tag` may have classes: "td.number". Children may be nested lists, and false or null for none.
function make(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = SVG_TAGS.includes(name) ? document.createElementNS(SVG, name) : document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value !== false && value != null) element.setAttribute(key, value);
  }
  return fill(element, children);
}

function fill(element, ...children) {
  const present = children.flat(Infinity).filter(child => child !== false && child != null);
  element.replaceChildren(...present);
  return element;
}

// An element without attributes.
const box = (tag, ...children) => make(tag, {}, children);
const quiet = (...text) => box("span.quiet", text);
const nothing = text => box("p.nothing", text);
const button = (text, onclick) => make("button", { type: "button", onclick }, text);
const link = (tag, place, ...children) => make(tag, { href: address(place) }, children);
const legendKey = (style, text) => box("span", box(`i.key.${style}`), text);
const kindSign = kind => make(`span.sign.${kind}`, { role: "img", "aria-label": kind }, KINDS[kind].sign);
const kindTitle = kind => [kindSign(kind), KINDS[kind].name];

function statusSign(status) {
  const { kind, sign, word } = STATUSES[status];
  return make(`span.sign.${kind}`, { role: "img", "aria-label": word, title: word }, sign);
}

function badge(status) {
  const { kind, sign, word } = STATUSES[status];
  return box(`span.badge.${kind}`, `${sign} ${word}`);
}

// A long id breaks after its separators before it breaks inside a word.
function breakable(text) {
  return text.split(/(?<=::|[,/[_])/).flatMap(piece => [piece, make("wbr")]);
}

// The name at the end of an id is what tells it from its neighbours.
function caseLink(one) {
  const parent = parentOf(one.id);
  return link("a.id", { case: one.id }, quiet(breakable(parent)), breakable(one.id.slice(parent.length)));
}

const namedCase = one => box("div.named", statusSign(one.status), caseLink(one));
const caseList = (some, first) => paged(box("div.cases"), some, first, namedCase);

function card(title, remark, ...body) {
  const head = box("div.head", box("h2", title), remark && quiet(remark));
  return box("section.card", head, body);
}

// Draws the `first` of `items` into `parent`, and more on request. `wrap` puts the button into a child that suits it.
function paged(parent, items, first, draw, wrap = more => box("div.more", more)) {
  const step = Math.max(first, LEAST_MORE);
  const more = button("", () => focusFirstControl(drawNext(step)));
  const holder = wrap(more);
  let shown = 0;

  function drawNext(count) {
    const drawn = items.slice(shown, shown + count).map((item, index) => draw(item, shown + index));
    holder.before(...drawn);
    shown += drawn.length;
    const left = items.length - shown;
    more.textContent = left > step ? `Show ${step} of the other ${whole(left)}` : `Show ${left} more`;
    if (left === 0) holder.remove();
    return drawn;
  }

  parent.append(holder);
  drawNext(first);
  return parent;
}

function focusFirstControl(elements) {
  for (const element of elements) {
    const control = element.querySelector("a, button, summary");
    if (control) return control.focus();
  }
}

const wideRow = (columns, content) => box("tr", make("td.more", { colspan: columns }, content));

// A column is its `name`, whether it `isNumber`, and the `cell` for an item.
function table(columns, items, first) {
  const tagOf = (tag, column) => (column.isNumber ? `${tag}.number` : tag);
  const headings = columns.map(column => make(tagOf("th", column), { scope: "col" }, column.name));
  function row(item) {
    const cells = columns.map(column => box(tagOf("td", column), column.cell(item)));
    return box("tr", cells);
  }
  const body = paged(box("tbody"), items, first, row, more => wideRow(columns.length, more));
  return box("div.scrolls", box("table.list", box("thead", box("tr", headings)), body));
}

function copyable(text) {
  const code = box("code", text);
  const copy = button("Copy", async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      copy.textContent = "Copied";
    } catch {
      // A page that a CI server sends without TLS has no clipboard.
      copy.textContent = "Press Ctrl-C";
    }
    setTimeout(() => (copy.textContent = "Copy"), COPIED_MS);
  });
  copy.ariaLive = "polite";
  return box("div.command", code, copy);
}

// `sizes` has one for each style.
function stackedBar(sizes, total) {
  const bar = make("div.stack", { "aria-hidden": true });
  for (const [style, size] of Object.entries(sizes)) {
    if (size > 0) bar.append(make(`i.${style}`, { style: `width:${(100 * size) / total}%` }));
  }
  return bar;
}

// Calls `draw` once the element's width is known, and again when that changes.
function onWidth(element, draw) {
  let width = 0;
  const observer = new ResizeObserver(() => {
    if (element.clientWidth === 0 || element.clientWidth === width) return;
    width = element.clientWidth;
    draw(width);
  });
  observer.observe(element);
}
