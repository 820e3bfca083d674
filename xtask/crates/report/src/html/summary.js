// Is it green, and what changed?

const MOST_NEW_IN_SUMMARY = 5;
const MOST_OLD_IN_SUMMARY = 3;

function summaryView(kept) {
  const changes = [topCauses(kept, "failed", MOST_NEW_IN_SUMMARY), newPasses(kept, MOST_NEW_IN_SUMMARY)];
  const others = [
    flakyPasses(kept, MOST_NEW_IN_SUMMARY),
    topCauses(kept, "known", MOST_OLD_IN_SUMMARY),
    topCauses(kept, "skipped", MOST_OLD_IN_SUMMARY),
  ];
  const cards = [...changes, ...others].filter(Boolean);
  if (cards.length === 0) return targetTable();
  // In one column, what changed goes above the targets.
  return box("div.columns", targetTable(), box(changes.some(Boolean) ? "div.urgent" : "div", cards));
}

function topCauses(kept, kind, most) {
  const some = ofKind(kept, kind);
  if (some.length === 0) return null;
  const groups = byCause(some);
  const text = groups.length > 2 ? `All ${countedCauses(kind, groups)}` : "Details";
  const all = box("div.more", link("a", { view: "failures", kind }, text));
  return card(kindTitle(kind), counted(some.length, "case"), groups.slice(0, most).map(causeLink), all);
}

function causeLink(group) {
  const [first] = group;
  return link("a.cause", { case: first.id }, box("b.count", whole(group.length)), causeWithExample(first));
}

function causeWithExample(one) {
  const name = one.id.slice(parentOf(one.id).length);
  const where = one.target !== NO_TARGET && !name.includes(one.target) && one.target;
  const example = make("span.example", { title: one.id }, joined([name, where], " on "));
  return box("span", box("span.clamp", causeOf(one)), example);
}

function targetTable() {
  const kept = casesOfAnyResult().filter(one => !isProblem(one));
  if (kept.length === 0) return null;
  const targets = talliedGroups(kept, one => one.target);
  const order = targetsOf(kept);
  const isIdle = target => Number(target.ran === 0);
  targets.sort(
    (a, b) => mostUrgentFirst(a, b) || isIdle(a) - isIdle(b) || order.indexOf(a.name) - order.indexOf(b.name),
  );
  const all = tally(kept);
  const kinds = Object.keys(KINDS).filter(kind => all[kind] > 0 || kind === "failed");
  const headings = [
    make("th", { scope: "col" }, "Target"),
    kinds.map(kind => make("th.number", { scope: "col" }, KINDS[kind].name)),
    make("th.share", { scope: "col" }, "Pass rate"),
  ];
  const rows = targets.map(target => targetRow(target, kinds));
  const list = box("table.list.targets", box("thead", box("tr", headings)), box("tbody", rows));
  return card("Targets", null, box("div.scrolls", list));
}

function targetRow(target, kinds) {
  const state = ["failed", "fixed", "passed", "known"].find(kind => target[kind] > 0) ?? "skipped";
  const name = box("div", kindSign(state), link("a", { view: "support", target: target.name }, target.name));
  const counts = kinds.map(kind => box("td.number", targetCount(target, kind)));
  return box("tr", make("th", { scope: "row" }, name), counts, box("td.share", passRate(target)));
}

function targetCount(target, kind) {
  if (target[kind] === 0) return quiet("·");
  const view = kind === "passed" ? "support" : "failures";
  return link(`a.${kind}`, { view, target: target.name, kind }, whole(target[kind]));
}

function passRate({ passed, fixed, known, failed, working, ran }) {
  if (ran === 0) return quiet("nothing ran");
  return box("div", stackedBar({ passed, fixed, known, failed }, ran), percent(working, ran));
}
