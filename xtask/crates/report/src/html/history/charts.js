// A case's marks as a strip, and a metric as a line. Each is drawn for one series, over that series' points.

const STRIP = { height: 24, widestMark: 16 };
// Each has a height or an outline of its own, so colour is never needed.
const MARKS = {
  passed: { style: "passed", height: 6, name: "passed" },
  flaky: { style: "known", height: 15, name: "flaked" },
  failed: { style: "failed", height: 24, name: "failed" },
  known: { style: "known.hollow", height: 22, name: "failed as known" },
  blocked: { style: "failed.hollow", height: 12, name: "could not run" },
};

function markShape(mark, x, width) {
  const { height } = MARKS[mark];
  const inset = MARKS[mark].style.endsWith("hollow") && width > 3 ? 0.5 : 0;
  return `M${x + inset} ${STRIP.height - inset} v${2 * inset - height} h${width - 2 * inset} v${height - 2 * inset} z`;
}

function markSample(mark) {
  const shape = make(`path.${MARKS[mark].style}`, { d: markShape(mark, 0, 10) });
  return box("span", make("svg.sample", { width: 10, height: STRIP.height }, shape), MARKS[mark].name);
}

function describePoint(point) {
  const day = point.started.slice(0, 10);
  return joined([point.name, point.dirty && "uncommitted changes", point.runs > 1 && counted(point.runs, "run"), day], ", ");
}

function strip(one, points) {
  const drawing = box("div.strip");
  const readout = box("p.readout");
  onWidth(drawing, width => {
    const step = Math.min(width / points.length, STRIP.widestMark);
    const marked = one.marks.map((mark, index) => ({ mark, index })).filter(({ mark }) => mark);
    const byMark = groupBy(marked, ({ mark }) => mark);
    const shapes = Object.keys(MARKS).filter(mark => byMark.has(mark)).map(mark => {
      const outlines = byMark.get(mark).map(({ index }) => markShape(mark, index * step, step > 4 ? step - 2 : Math.max(step, 1)));
      return make(`path.${MARKS[mark].style}`, { d: outlines.join("") });
    });
    const svg = make("svg", { width, height: STRIP.height, role: "img", "aria-label": "results by commit" }, shapes);
    // Uncommitted changes are no commit.
    const x = (points.length - 1) * step - 1;
    if (points.at(-1).dirty) svg.append(make("line.edit", { x1: x, x2: x, y1: 0, y2: STRIP.height }));
    svg.onpointermove = event => {
      const index = Math.floor(event.offsetX / step);
      const result = MARKS[one.marks[index]]?.name ?? "not run";
      readout.textContent = points[index] ? `${describePoint(points[index])}: ${result}` : "";
    };
    svg.onpointerleave = () => fill(readout);
    fill(drawing, svg);
  });
  return box("div", drawing, readout);
}

function metricPlot(metric) {
  const drawing = box("div.plot");
  const readout = box("p.readout");
  onWidth(drawing, width => fill(drawing, drawMetric(metric, width, readout)));
  const caption = box("figcaption", box("b", metric.series.title), box("p.quiet", metric.words));
  return box("figure.trend-plot", caption, drawing, readout);
}

function drawMetric({ name, values, series: { points } }, width, readout) {
  const ends = values.flatMap(({ low, high }) => [low, high]);
  // The axis spans at least a tenth of the value, so that a little noise does not look like a step.
  const middle = (leastOf(ends) + mostOf(ends)) / 2;
  const scale = plotScale([...ends, middle * 0.95, middle * 1.05], points.length, width);
  const all = values.map(one => ({ ...one, index: one.point }));
  const committed = all.filter(({ index }) => !points[index].dirty);
  const edited = all.filter(({ index }) => points[index].dirty);
  const place = ({ index, value }) => ({ cx: scale.x(index), cy: scale.y(value) });
  const ranges = all.filter(({ low, high }) => low < high).map(({ index, low, high }) => {
    return `M${scale.x(index)} ${scale.y(low)} V${scale.y(high)}`;
  });
  const svg = make("svg", { width, height: PLOT.height, role: "img", "aria-label": `${name} by commit` });
  svg.onpointermove = event => {
    const index = scale.indexAt(event.offsetX);
    const one = all.find(one => one.index === index);
    const range = one && one.low < one.high ? ` (${figure(one.low, 6)} to ${figure(one.high, 6)})` : "";
    readout.textContent = one ? `${describePoint(points[index])}: ${figure(one.value, 6)}${range}` : "";
  };
  return fill(svg, [
    plotAxes(points, scale),
    make("path.range", { d: ranges.join("") }),
    curve(committed, scale),
    committed.map(one => mark(one, scale)),
    edited.map(one => [make("circle.edited", { ...place(one), r: 4 }), !one.passed && mark(one, scale)]),
  ]);
}
