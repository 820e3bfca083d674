// What does each target support? Tests by target, in suites that fold.

const ROWS_AT_ONCE = 100;
const SUITES_AT_ONCE = 100;
const LONGEST_WHOLE_NAME = 70;
const LONGEST_UPRIGHT_NAME = 20;
// A cell costs time to draw, so only so many are unfolded unasked.
const MOST_CELLS = 5000;
// In pixels.
const NAMES_WIDTH = 480;
const WORD_WIDTH = 130;
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

function supportView(kept) {
  const targets = targetsOf(kept);
  // Without room for words, a cell has only its sign and the targets' names stand upright.
  const hasWords = NAMES_WIDTH + targets.length * WORD_WIDTH <= innerWidth;
  const columns = { targets, hasWords, count: targets.length + 1 };
  const wholeSuites = groupBy(casesOfAnyResult(), suiteOf);
  const head = gridHead(columns);
  const grid = make(hasWords ? "table.grid.wide" : "table.grid.narrow", { onkeydown: moveInGrid }, head);

  const suites = talliedGroups(kept, suiteOf).sort((a, b) => mostUrgentFirst(a, b) || naturally(a.name, b.name));
  const isSmall = suites.length === 1 || kept.length <= ROWS_AT_ONCE;
  let cells = 0;
  function draw(suite) {
    const isOpen = cells < MOST_CELLS && (isSmall || suite.failed > 0 || suite.fixed > 0);
    if (isOpen) cells += Math.min(suite.cases.length, ROWS_AT_ONCE) * targets.length;
    return suiteRows(suite, wholeSuites.get(suite.name), columns, isOpen);
  }
  paged(grid, suites, SUITES_AT_ONCE, draw, more => box("tbody", wideRow(columns.count, more)));

  // A suite's heading stays in view just below the targets', whose height depends on their names.
  const frame = box("div.card.frame", grid);
  const observer = new ResizeObserver(() => {
    frame.style.setProperty("--head", `${head.offsetHeight}px`);
    frame.style.setProperty("--top", `${frame.offsetTop}px`);
  });
  observer.observe(head);
  return [gridTools(grid, kept), frame];
}

function gridHead({ targets, hasWords }) {
  const row = box("tr", make("th", { scope: "col" }, "Test"));
  const shortened = target => withoutMiddle(target, LONGEST_UPRIGHT_NAME);
  const canShorten = !hasWords && new Set(targets.map(shortened)).size === targets.length;
  for (const target of targets) {
    const name = canShorten ? shortened(target) : target;
    row.append(make("th", { scope: "col", title: target }, box("span", name)));
  }
  return box("thead", row);
}

function gridTools(grid, kept) {
  function toggleAll(isOpen) {
    for (const toggle of grid.querySelectorAll(`button[aria-expanded=${isOpen}]`)) toggle.click();
  }
  const present = new Set(kept.map(one => one.status));
  const statuses = Object.keys(STATUSES).filter(status => present.has(status));
  const buttons = [button("Unfold all", () => toggleAll(false)), button("Fold all", () => toggleAll(true))];
  return box("div.tools", buttons, box("span.legend", statuses.map(badge)));
}

function suiteRows(suite, wholeSuite, columns, isOpen) {
  const rows = talliedGroups(suite.cases, one => tests[one.test]).sort(mostUrgentFirst);
  const prefix = sharedPrefix(rows.map(row => row.name));
  const byTarget = groupBy(wholeSuite, one => one.target);
  const toggle = make("button", { title: prefix }, box("b", suite.name), quiet(counted(rows.length, "test")));
  const cells = columns.targets.map(target => suiteCell(byTarget.get(target), columns));
  const heading = box("tr.suite", make("th", { scope: "rowgroup" }, toggle), cells);
  const body = box("tbody", heading);

  function setOpen(isOpen) {
    toggle.ariaExpanded = isOpen;
    while (heading.nextSibling) heading.nextSibling.remove();
    if (!isOpen) return;
    const draw = (line, index) => gridLine(line, index, columns);
    paged(body, linesOf(rows, prefix), ROWS_AT_ONCE, draw, more => wideRow(columns.count, more));
  }
  toggle.onclick = () => setOpen(!heading.nextSibling);
  setOpen(isOpen);
  return body;
}

function gridLine(line, index, columns) {
  if (!line.cases) return box("tr", make("td.stem", { colspan: columns.count }, box("b.id", line.label)));
  const name = make(line.isVariant ? "th.id.variant" : "th.id", { scope: "row" }, breakable(line.label));
  const byTarget = new Map(line.cases.map(one => [one.target, one]));
  const cells = columns.targets.map(target => caseCell(byTarget.get(target), columns));
  const row = box("tr", name, cells);
  // Tab stops at the top of each page of rows, and the arrow keys do the rest.
  if (index % ROWS_AT_ONCE < 2) row.querySelector("a").tabIndex = 0;
  return row;
}

// Where names are long, what several rows share is a line of its own, above their parameters.
function linesOf(rows, prefix) {
  const lines = [];
  for (const [stem, group] of groupBy(rows, row => row.name.slice(prefix.length).split("[", 1)[0])) {
    const isSplit = group.length > 1 && group.some(row => row.name.length - prefix.length > LONGEST_WHOLE_NAME);
    if (isSplit) lines.push({ label: stem });
    for (const row of group) {
      const parameters = row.name.slice(prefix.length + stem.length);
      const isVariant = isSplit && parameters !== "";
      lines.push({ label: isVariant ? parameters : stem + parameters, cases: row.cases, isVariant });
    }
  }
  return lines;
}

// Up to the last `::` that all names share.
function sharedPrefix(names) {
  let prefix = parentOf(names[0]);
  for (const name of names) {
    while (!name.startsWith(prefix)) prefix = parentOf(prefix.slice(0, -2));
  }
  return prefix;
}

function suiteCell(some, { hasWords }) {
  if (!some) return box("td");
  const counts = tally(some);
  const present = Object.keys(KINDS).filter(kind => counts[kind] > 0);
  const title = present.map(kind => `${KINDS[kind].name}: ${counts[kind]}`).join("\n");
  const [kind] = present;
  const alarm = (kind === "failed" || kind === "fixed") && `${KINDS[kind].sign}${counts[kind]}`;
  let text = alarm || KINDS[kind].sign;
  if (hasWords && kind === "skipped") text += " skipped";
  else if (hasWords) text = joined([alarm, `${whole(counts.working)} of ${whole(counts.ran)}`], " · ");
  else if (kind === "known") text = percent(counts.working, counts.ran);
  const hasSkips = kind !== "skipped" && counts.skipped > 0;
  const skips = hasSkips && box("small.skips", hasWords ? `${whole(counts.skipped)} skipped` : `–${counts.skipped}`);
  return make("td", { title }, box(`span.${kind}`, text), skips);
}

function caseCell(one, { hasWords }) {
  if (!one) return box("td");
  const { sign, word } = STATUSES[one.status];
  const cell = link(`a.${one.kind}`, { case: one.id }, hasWords ? `${sign} ${word}` : sign);
  cell.tabIndex = -1;
  cell.title = `${one.target}: ${word}`;
  cell.ariaLabel = word;
  return box("td", cell);
}

function moveInGrid(event) {
  const cell = event.target.closest("td, th");
  if (!(event.key in ARROWS) || !cell || event.altKey) return;
  event.preventDefault();
  const { rows } = event.currentTarget;
  const [down, right] = ARROWS[event.key];
  let row = cell.parentElement.rowIndex + down;
  let column = cell.cellIndex + right;
  while (rows[row] && (down !== 0 || rows[row].cells[column])) {
    let next = rows[row].cells[column]?.querySelector("a, button");
    // The next row may have no case in this column.
    if (down !== 0) next ??= rows[row].querySelector("a, button");
    if (next) return next.focus();
    row += down;
    column += right;
  }
}
