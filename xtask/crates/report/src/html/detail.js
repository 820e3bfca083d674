// One case, over whichever view is on show.

const dialog = find("dialog");

function showCase(id) {
  if (!id) return dialog.close();
  const one = cases.find(one => one.id === id);
  if (one) fill(dialog, caseHead(one), caseBody(one));
  else fill(dialog, dialogHead(), make("h2.nothing", { id: "case-id" }, `This run has no case ${id}`));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  dialog.querySelector("button").focus();
}

function dialogHead(...parts) {
  const close = button("Close", () => dialog.close());
  return box("div.head", parts, close);
}

function caseHead(one) {
  const time = one.more.cached ? "unchanged since it last passed" : one.ran && duration(one.seconds);
  return dialogHead(badge(one.status), quiet(joined([one.target !== NO_TARGET && one.target, time], " · ")));
}

function caseBody(one) {
  const ownAddress = `${location.href.split("#")[0]}#${new URLSearchParams({ case: one.id })}`;
  const metrics = readingsOf(one).map(({ name, metric }) => metricRow(box("b.id", name), one, metric));
  const sections = [
    make("h2.id", { id: "case-id" }, breakable(one.id)),
    explanation(one),
    one.found && foundCases(one),
    isCompared(one) && [
      box("h3", joined(["Accuracy", describeLimits(one.more.bounds)], ": ")),
      hasLayers(one) && layerPlots(one),
      tensorTable(one),
    ],
    metrics.length > 0 && [box("h3", "Metrics"), metrics],
    otherTargets(one),
    caseFacts(one),
    box("h3", "Link to this case"),
    copyable(ownAddress),
  ];
  return box("div.body", sections);
}

function foundCases(one) {
  const failures = ofKind(one.found, "failed");
  const list = failures.length > 0 && table([{ name: "Case", cell: namedCase }], failures, 5);
  return [box("h3", "Its cases"), box("p.found", describeFound(one)), list];
}

function otherTargets(one) {
  const others = cases.filter(other => other.test === one.test && other !== one);
  if (others.length === 0) return null;
  const draw = ({ id, kind, status, target }) =>
    link(`a.badge.${kind}`, { case: id }, `${STATUSES[status].sign} ${target}`);
  return [box("h3", "On other targets"), box("div.legend", others.map(draw))];
}

function caseFacts(one) {
  const { known, attempts, repeat, log, dir } = one.more;
  const list = box("dl");
  function add(name, value) {
    if (value) list.append(box("dt", name), box("dd", value));
  }
  add("Known as", known);
  for (const reason of one.more.affected_by ?? []) add("Affected by", reason);
  if (attempts > 1) add("Attempts", attempts);
  if (one.ran?.on_host) add("Ran on", `the host, ${workerName(one.ran)}, holding ${one.ran.devices.join(", ")}`);
  else if (one.ran) add("Ran on", [workerName(one.ran), ...one.ran.devices.map(id => `device ${id}`)].join(", "));
  if (repeat) add("Test", `${repeat.file}:${repeat.line}`);
  for (const step of repeat?.steps ?? []) add("Command", step);
  add("Log", log);
  add("Folder", dir);
  return list.children.length > 0 && [box("h3", "Details"), list];
}
