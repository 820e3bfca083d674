// Where did the time go? The lanes, the devices that failed, and the slowest cases and suites.

function timelineView(kept) {
  const ran = [...new Set(kept.map(programOf))].filter(one => one.ran);
  if (ran.length === 0) return nothing("None of these cases ran.");
  return [laneCard(new Set(ran)), outageCard(ran), box("div.columns", slowestCases(ran), slowestSuites(ran))];
}

function outageCard(ran) {
  const met = ran.flatMap(one => outagesOf(one).map(outage => ({ one, outage })));
  if (met.length === 0) return null;
  met.sort((a, b) => a.outage.start - b.outage.start);
  const columns = [
    { name: "At", isNumber: true, cell: ({ outage }) => duration(outage.start) },
    { name: "What happened", cell: ({ outage }) => describeOutage(outage) },
    { name: "Met by", cell: ({ one }) => namedCase(one) },
  ];
  return card("Devices that failed", counted(met.length, "time"), table(columns, met, 10));
}

function slowestCases(ran) {
  const slowest = [...ran].sort((a, b) => b.seconds - a.seconds);
  const columns = [
    { name: "Case", cell: namedCase },
    { name: "Time", isNumber: true, cell: one => duration(one.seconds) },
  ];
  return card("Slowest cases", null, table(columns, slowest, 10));
}

function slowestSuites(ran) {
  const suites = talliedGroups(ran, suiteOf).sort((a, b) => b.seconds - a.seconds);
  const columns = [
    { name: "Suite", cell: suite => box("span.id", breakable(suite.name)) },
    { name: "", cell: suite => stackedBar({ time: suite.seconds }, suites[0].seconds) },
    { name: "Time", isNumber: true, cell: suite => duration(suite.seconds) },
  ];
  return card("Time by suite", null, table(columns, suites, 10));
}

// It has the whole run, since a case that the filter leaves out is no idle time. Those of `chosen` stand out.
function laneCard(chosen) {
  const lanes = lanesOf(casesThatRan);
  const axis = box("div.axis");
  const readout = box("p.readout", "Point at a bar to name it, click to open it, or drag to zoom.");
  // The seconds on show.
  const span = { from: 0, length: runSeconds };

  function redraw() {
    for (const lane of lanes) drawLane(lane, span, chosen);
    drawTimeAxis(axis, span);
  }
  function zoom(from, length) {
    span.length = Math.min(runSeconds, Math.max(length, 0.001));
    span.from = Math.max(0, Math.min(from, runSeconds - span.length));
    redraw();
  }
  const buttons = [
    button("Zoom in", () => zoom(span.from + span.length / 4, span.length / 2)),
    button("Zoom out", () => zoom(span.from - span.length / 2, span.length * 2)),
    button("Earlier", () => zoom(span.from - span.length / 2, span.length)),
    button("Later", () => zoom(span.from + span.length / 2, span.length)),
  ];
  for (const lane of lanes) followPointer(lane, span, readout, zoom);
  onWidth(axis, redraw);

  const tools = box("div.tools", buttons, laneLegend(lanes));
  const grid = box("div.lanes", lanes.map(laneRow), box("span"), axis);
  return card("Workers and devices", duration(runSeconds), box("div.body", tools, grid, readout));
}

function laneRow(lane) {
  const name = make("span.name", { title: lane.name }, lane.isDevice && quiet("device "), lane.name);
  lane.canvas.ariaLabel = `${lane.name}: ${counted(lane.bars.length, "case")}`;
  const isSetAside = lane.isDevice && lane.outages.some(({ outage }) => !outage.is_back);
  const remark = isSetAside ? "set aside" : `${Math.round(100 * idleShare(lane))}% idle`;
  return [name, lane.canvas, box("span.number.quiet", remark)];
}

function laneLegend(lanes) {
  const kinds = Object.keys(BAR_HEIGHTS).filter(kind => totals[kind] > 0);
  const keys = kinds.map(kind => legendKey(kind, KINDS[kind].name));
  if (lanes.some(lane => lane.outages.length > 0)) keys.push(legendKey("outage", "Device down"));
  return box("span.legend", keys, legendKey("idle", "Idle"));
}

function drawTimeAxis(axis, { from, length }) {
  const to = from + length;
  let unit = { name: "s", seconds: 1 };
  if (to < 1) unit = { name: "ms", seconds: 0.001 };
  if (length >= 600) unit = { name: "min", seconds: 60 };
  fill(axis);
  for (const tick of ticks(from / unit.seconds, to / unit.seconds, Math.max(2, axis.clientWidth / 110))) {
    const share = (tick * unit.seconds - from) / length;
    axis.append(make("span", { style: `left:${100 * share}%` }, `${tick} ${unit.name}`));
  }
}
