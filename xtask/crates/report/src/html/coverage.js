// What has no case run? The files by how much is missing, and one file's source with its lines marked.

const coveredFiles = Object.entries(coverage?.files ?? {}).map(([name, file]) => {
  const counts = Object.values(file.lines);
  const missing = counts.filter(count => count === 0).length;
  const untested = file.changed.filter(line => file.lines[line] === 0);
  const changedCode = file.changed.filter(line => line in file.lines).length;
  return { name, ...file, total: counts.length, missing, untested, changedCode };
});
const casesById = new Map(coverage ? cases.map(one => [one.id, one]) : []);

const sumOf = (items, countOf) => items.reduce((sum, item) => sum + countOf(item), 0);
const fileLink = (file, line, ...text) => link("a.id", { view: "coverage", file: file.name, line }, text);

function coverageView() {
  const { file: name, line } = currentPlace();
  const file = coveredFiles.find(file => file.name === name);
  return file ? sourceCard(file, Number(line)) : [changesCard(), filesCard()];
}

function describeShare(missing, total, noun) {
  return `${percent(total - missing, total)} of ${counted(total, noun)} ran`;
}

function filesCard() {
  if (coveredFiles.length === 0) return nothing("No line was counted.");
  const share = ({ total, missing }) => {
    const bar = stackedBar({ passed: total - missing, failed: missing }, total);
    return box("div.share", box("div", bar, percent(total - missing, total)));
  };
  const columns = [
    { name: "File", cell: file => fileLink(file, "", breakable(file.name)) },
    { name: "Not run", isNumber: true, cell: file => whole(file.missing) },
    { name: "Lines", isNumber: true, cell: file => whole(file.total) },
    { name: "Ran", isNumber: true, cell: share },
  ];
  const sorted = [...coveredFiles].sort((a, b) => b.missing - a.missing || naturally(a.name, b.name));
  const [missing, total] = [sumOf(sorted, file => file.missing), sumOf(sorted, file => file.total)];
  return card("Files", describeShare(missing, total, "line"), box("div.files", table(columns, sorted, 100)));
}

function changesCard() {
  const total = sumOf(coveredFiles, file => file.changedCode);
  const uncounted = coverage.uncounted_changes;
  if (total === 0 && uncounted.length === 0) return null;
  const untested = coveredFiles.flatMap(file => file.untested.map(line => ({ file, line })));
  const row = ({ file, line }) => {
    file.texts ??= file.text.split(/\r?\n/);
    const place = fileLink(file, line, breakable(`${file.name}:${line}`));
    return box("div.named", kindSign("failed"), box("span", place, " ", box("code.quiet", file.texts[line - 1])));
  };
  const notes = uncounted.map(name => box("p.note.more", `${name} has changed, but was not compiled with counters.`));
  const remark = total > 0 && describeShare(untested.length, total, "changed line");
  return card(`Untested changes since ${coverage.base}`, remark, paged(box("div.cases"), untested, 10, row), notes);
}

// `places` is a text such as "0-3,7".
function casesAtPlaces(places) {
  const found = [];
  for (const range of places.split(",").filter(Boolean)) {
    const [first, last = first] = range.split("-").map(Number);
    for (const id of coverage.cases.slice(first, last + 1)) found.push(casesById.get(id));
  }
  return found.filter(Boolean);
}

function functionRow(one) {
  const runBy = casesAtPlaces(one.cases);
  if (runBy.length === 0) return box("div.function", box("b.id", one.name), quiet(" is run by no case"));
  const targets = namedTargetsOf(runBy).join(", ");
  const who = joined([` is run by ${counted(runBy.length, "case")}`, targets], " on ");
  const details = box("details.function", box("summary", box("b.id", one.name), quiet(who)));
  details.addEventListener("toggle", () => details.append(caseList(runBy, 20)), { once: true });
  return details;
}

function sourceCard(file, wantedLine) {
  const changed = new Set(file.changed);
  const functions = groupBy(file.functions, one => one.first_line);
  const source = box("div.source");
  const texts = file.text.replace(/\r?\n$/, "").split(/\r?\n/);
  for (const [index, text] of texts.entries()) {
    const line = index + 1;
    const count = file.lines[line];
    source.append(...(functions.get(line) ?? []).map(functionRow));
    const hits = count === 0 ? "✕" : count >= 1e6 ? count.toExponential(0) : count?.toString();
    const row = box("div.line", box("i", `${changed.has(line) ? "+ " : ""}${line}`), box("b", hits), text);
    if (count != null) row.classList.add(count > 0 ? "passed" : "failed");
    if (line === wantedLine) {
      row.classList.add("wanted");
      requestAnimationFrame(() => row.scrollIntoView({ block: "center", inline: "start" }));
    }
    source.append(row);
  }
  const back = link("a", { file: "", line: "" }, "← All files");
  const legend = quiet("Beside each line: how often it ran. ✕ never ran, + has changed.");
  const title = box("b.id", breakable(file.name));
  const scrolls = make("div.scrolls", { tabindex: 0, role: "region", "aria-label": "Source" }, source);
  return [box("div.tools", back, box("span.legend", legend)), card(title, describeShare(file.missing, file.total, "line"), scrolls)];
}
