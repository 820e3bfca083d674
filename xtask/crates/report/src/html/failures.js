// Why? Each cause once, with its cases.

const CASES_AT_FIRST = 10;

const countedCauses = (kind, groups) => counted(groups.length, kind === "skipped" ? "reason" : "cause");

function failuresView(kept) {
  const cards = [
    causeCard(kept, "failed"),
    newPasses(kept, CASES_AT_FIRST),
    howToAccept(kept),
    flakyPasses(kept, CASES_AT_FIRST),
    causeCard(kept, "known"),
    causeCard(kept, "skipped"),
  ];
  return cards.some(Boolean) ? cards : nothing("All of these cases passed.");
}

function newPasses(kept, first) {
  const some = ofKind(kept, "fixed");
  if (some.length === 0) return null;
  return card(kindTitle("fixed"), counted(some.length, "case"), caseList(some, first));
}

function flakyPasses(kept, first) {
  const some = kept.filter(one => one.status === "flaky");
  if (some.length === 0) return null;
  return card([statusSign("flaky"), "Passed on a retry"], counted(some.length, "case"), caseList(some, first));
}

function howToAccept(kept) {
  const example = kept.find(one => one.more.is_recordable);
  if (!hasKnown || !example) return null;
  // The tool by the name that the run knew it by.
  const program = example.more.repeat?.command.match(/^(.*?) test /)?.[1] ?? "cargo xtask";
  const remark = "for a run that was made elsewhere, add its results";
  return card("To accept the changes as known", remark, box("div.body", copyable(`${program} report --update-known`)));
}

function causeCard(kept, kind) {
  const some = ofKind(kept, kind);
  if (some.length === 0) return null;
  const groups = byCause(some);
  const isNew = kind === "failed";
  const draw = (group, index) => foldedCause(group, isNew && index === 0 && groups.length <= 3);
  const remark = `${counted(some.length, "case")}, ${countedCauses(kind, groups)}`;
  return card(kindTitle(kind), remark, paged(box("div"), groups, isNew ? 50 : 10, draw));
}

function foldedCause(group, isOpen) {
  const [first] = group;
  const targets = namedTargetsOf(group);
  // Where the cases have different figures, it says whose these are.
  const isShared = group.every(one => causeOf(one) === causeOf(first));
  const words = isShared ? box("span.clamp", causeOf(first)) : causeWithExample(first);
  const summary = box("summary.cause", box("b.count", whole(group.length)), words);
  const where = targets.length > 3 ? counted(targets.length, "target") : targets.join(", ");
  summary.append(box("span.where", where), badge(first.status));

  const details = make("details", { open: isOpen }, summary);
  function drawOnceOpen() {
    if (details.open && details.children.length === 1) details.append(causeBody(group));
  }
  details.ontoggle = drawOnceOpen;
  drawOnceOpen();
  return details;
}

function causeBody(group) {
  const [first] = group;
  const example = [box("p", caseLink(first)), explanation(first)];
  if (group.length === 1) return box("div.body", example);
  const all = box("div", box("h3", `All ${whole(group.length)} cases`), caseList(group, CASES_AT_FIRST));
  return box("div.body.columns", box("div", box("h3", "For example"), example), all);
}

// What went wrong, how to see it again, and the log.
function explanation(one) {
  const { findings, reason, notes, repeat, stacks, tail } = one.more;
  const parts = [];
  // Those of a comparison hold a table, which must not wrap.
  if (findings) parts.push(box(isCompared(one) ? "pre.findings.tabular" : "pre.findings", findings));
  else if (reason) parts.push(box("pre", reason));
  if (stacks) parts.push(box("h3", "Where"), make("pre.frames", { tabindex: 0 }, stacks));
  parts.push(notes.map(note => box("p.note", note)));
  if (repeat) parts.push(box("h3", "Run it again"), copyable(repeat.command));
  if (one.more.smallest) parts.push(smallestCase(one.more.smallest));
  if (tail === null) {
    parts.push(box("p.note", "This page had no room for its log. The first case of its cause has one."));
  } else if (tail.length > 0) {
    parts.push(box("h3", "The log ends with"), make("div.log", { tabindex: 0 }, box("pre", tail.join("\n"))));
  }
  return parts;
}

function smallestCase({ id, command, row, runs, caveat }) {
  return [
    box("h3", `The smallest case, found in ${whole(runs)} run(s)`),
    box("pre", id),
    caveat && box("p.note", caveat),
    copyable(command),
    copyable(`rows = [${row}]`),
  ];
}
