// The verdict, the tabs and the filters. The address holds all state, so every place has a link.

const isPlainPass = one => one.status === "passed";
const VIEWS = [
  { key: "summary", name: "Summary", draw: summaryView, isPresent: true },
  { key: "failures", name: "Causes", draw: failuresView, isPresent: !cases.every(isPlainPass) },
  { key: "support", name: "Support", draw: supportView, isPresent: true },
  { key: "accuracy", name: "Accuracy", draw: accuracyView, isPresent: cases.some(isCompared) },
  { key: "speed", name: "Speed", draw: speedView, isPresent: cases.some(hasMetrics) },
  { key: "timeline", name: "Timeline", draw: timelineView, isPresent: casesThatRan.length > 0 },
  { key: "coverage", name: "Coverage", draw: coverageView, isPresent: coverage != null, isOfWholeRun: true },
].filter(view => view.isPresent);

const form = find("form");
let drawnPlace = null;

function verdict() {
  if (totals.failed > 0 || totals.fixed > 0) {
    const failures = totals.failed > 0 && counted(totals.failed, hasKnown ? "new failure" : "failure");
    const passes = totals.fixed > 0 && counted(totals.fixed, "new pass", "new passes");
    return { kind: "failed", text: joined([failures, passes], ", ") };
  }
  if (totals.ran === 0) return { kind: "skipped", text: "Nothing was tested" };
  return { kind: "passed", text: totals.known > 0 ? "Passed, with known failures" : "Passed" };
}

function describeTotals() {
  const targets = namedTargetsOf(cases).length;
  const parts = [
    joined([counted(cases.filter(one => !isProblem(one)).length, "case"), targets > 0 && counted(targets, "target")], " on "),
    `${whole(totals.passed)} passed`,
    totals.known > 0 && counted(totals.known, "known failure"),
    totals.skipped > 0 && `${whole(totals.skipped)} skipped`,
    casesThatRan.length > 0 && duration(runSeconds),
  ];
  return joined(parts, " · ");
}

function describeRun({ project, commit, dirty, started, variant, flags, machine }) {
  const source = commit && `commit ${commit.slice(0, 8)}${dirty ? " with uncommitted changes" : ""}`;
  const time = started && `${started.slice(0, 16).replace("T", " ")} UTC`;
  return joined([project, source, time, variant, flags, machine], " · ");
}

function drawHeader() {
  const { kind, text } = verdict();
  find("header").className = kind;
  fill(find("h1"), kindSign(kind), text);
  fill(find("#totals"), describeTotals());
  if (run) fill(find("#run"), describeRun(run));
  document.title = joined([text, run?.project, describeTotals()], " · ");
  for (const warning of warnings) find("header").append(box("p.warning", `⚠ ${warning}`));

  for (const view of VIEWS) {
    view.tab = box("a", view.name);
    find("nav").append(view.tab);
  }
  for (const target of targetsOf(cases)) form.elements.target.add(new Option(target, target));
  for (const [kind, { name }] of Object.entries(KINDS)) form.elements.kind.add(new Option(name, kind));
}

function drawView(place) {
  const shown = VIEWS.find(view => view.key === place.view) ?? VIEWS[0];
  for (const view of VIEWS) {
    view.tab.href = address({ view: view.key, file: "", line: "" });
    view.tab.ariaCurrent = view === shown ? "page" : null;
  }
  for (const name of FILTERS) {
    // Setting it anyway would move the caret.
    if (form.elements[name].value !== place[name]) form.elements[name].value = place[name];
  }
  form.hidden = Boolean(shown.isOfWholeRun);
  if (shown.isOfWholeRun) {
    fill(find("#count"));
    return fill(find("main"), shown.draw());
  }
  const kept = casesAt(place);
  const isFiltered = FILTERS.some(name => place[name]);
  const showAll = link("a", { text: "", target: "", kind: "" }, "Show all");
  fill(find("#count"), isFiltered && [`${whole(kept.length)} of ${counted(cases.length, "case")}. `, showAll]);
  fill(find("main"), kept.length > 0 ? shown.draw(kept) : nothing("No case matches."));
}

// Opening or closing a case leaves the view below it as it is: unfolded, scrolled and focused.
function draw() {
  const place = currentPlace();
  if (address({}) !== drawnPlace) {
    drawView(place);
    scrollTo(0, 0);
  }
  drawnPlace = address({});
  showCase(place.case);
}

form.onsubmit = event => event.preventDefault();
form.oninput = () => location.replace(address(Object.fromEntries(new FormData(form))));
dialog.onclose = () => {
  if (currentPlace().case && !dialog.open) location.hash = address({});
};
// Only a click on the backdrop has the dialog itself as its target.
dialog.onclick = event => {
  if (event.target === dialog) dialog.close();
};
document.onkeydown = event => {
  if (event.key !== "/" || event.target === form.elements.text) return;
  event.preventDefault();
  form.elements.text.focus();
};
// A canvas does not follow the style sheet by itself.
matchMedia("(prefers-color-scheme: dark)").onchange = () => {
  if (find("canvas")) drawView(currentPlace());
};
window.onhashchange = draw;
drawHeader();
draw();
