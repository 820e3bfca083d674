// One measure of a case's tensors in their order, with its bound and the first that diverges.

const MOST_MARKS = 300;
// In pixels.
const PLOT = { left: 76, rightMargin: 12, top: 24, bottom: 200, height: 222, letter: 7 };

function plot(tensors, measure) {
  const gaps = tensors.filter(tensor => tensor[measure.key] == null).length;
  const remarks = [`${measure.better} is better`, gaps > 0 && `${whole(gaps)} exact or without a finite value`];
  const caption = box("figcaption", box("b", measure.name), " ", quiet(joined(remarks, "; ")));
  const drawing = box("div.plot");
  const readout = box("p.readout");
  onWidth(drawing, width => fill(drawing, drawPlot(tensors, measure, width, readout)));
  return box("figure", caption, drawing, readout);
}

function drawPlot(tensors, { key, name, bound }, width, readout) {
  const points = tensors
    .map((tensor, index) => ({ index, value: tensor[key], passed: tensor.passed }))
    .filter(point => point.value != null);
  const values = points.map(point => point.value);
  if (bound != null) values.push(bound);
  const scale = plotScale(values, tensors.length, width);
  const marked = points.length > MOST_MARKS ? points.filter(point => !point.passed) : points;

  const svg = make("svg", { width, height: PLOT.height, role: "img", "aria-label": `${name} by layer` });
  svg.onpointermove = event => {
    const tensor = tensors[scale.indexAt(event.offsetX)];
    readout.textContent = tensor ? `${tensor.name}: ${figure(tensor[key], 6)}` : "";
  };
  return fill(svg, [
    plotAxes(tensors, scale),
    divergenceLine(tensors, scale),
    curve(points, scale),
    marked.slice(0, MOST_MARKS).map(point => mark(point, scale)),
    bound != null && boundLine(bound, scale),
  ]);
}

function plotScale(values, count, width) {
  const { left, top, bottom } = PLOT;
  const right = width - PLOT.rightMargin;
  const least = leastOf(values);
  const most = mostOf(values);
  // Equal values still need a range.
  const margin = Math.max((most - least) * 0.12, Math.abs(most) * 1e-7) || 1;
  const low = least - margin;
  const high = most + margin;
  return {
    low,
    high,
    right,
    x: index => left + ((index + 0.5) * (right - left)) / count,
    y: value => bottom - ((value - low) * (bottom - top)) / (high - low),
    indexAt: x => Math.floor(((x - left) * count) / (right - left)),
  };
}

const plotText = (tag, x, y, anchor, text) => make(tag, { x, y, "text-anchor": anchor }, text);
const levelLine = (tag, y, scale) => make(tag, { x1: PLOT.left, x2: scale.right, y1: y, y2: y });

function plotAxes(tensors, scale) {
  const parts = [];
  for (const value of ticks(scale.low, scale.high, 5)) {
    const y = scale.y(value);
    parts.push(levelLine("line.rule", y, scale), plotText("text", PLOT.left - 8, y + 4, "end", figure(value, 8)));
  }
  // Each of the two names has half of the axis, and keeps its end.
  const room = Math.floor((scale.right - PLOT.left) / 2 / PLOT.letter);
  const nameOf = ({ name }) => (name.length > room ? `…${name.slice(-room)}` : name);
  parts.push(plotText("text", PLOT.left, PLOT.bottom + 16, "start", nameOf(tensors[0])));
  parts.push(plotText("text", scale.right, PLOT.bottom + 16, "end", nameOf(tensors.at(-1))));
  return parts;
}

function boundLine(bound, scale) {
  const y = scale.y(bound);
  const label = plotText("text.note", PLOT.left + 4, y - 6, "start", `bound ${figure(bound, 7)}`);
  return [levelLine("line.bound", y, scale), label];
}

function divergenceLine(tensors, scale) {
  const first = tensors.findIndex(tensor => !tensor.passed);
  if (first < 0) return null;
  const x = scale.x(first);
  const isLate = first >= tensors.length / 2;
  const label = plotText("text.alarm", isLate ? x - 6 : x + 6, 14, isLate ? "end" : "start", "first divergence");
  return [make("line.divergence", { x1: x, x2: x, y1: 4, y2: PLOT.bottom }), label];
}

// It has a gap for each tensor without a value.
function curve(points, scale) {
  let path = "";
  let last = null;
  for (const { index, value } of points) {
    path += `${last === index - 1 ? "L" : "M"}${scale.x(index)} ${scale.y(value)}`;
    last = index;
  }
  return make("path.curve", { d: path });
}

function mark({ index, value, passed }, scale) {
  const x = scale.x(index);
  const y = scale.y(value);
  if (passed) return make("circle.point", { cx: x, cy: y, r: 2.5 });
  return make("path.cross", { d: `M${x - 3.5} ${y - 3.5} l7 7 m0 -7 l-7 7` });
}
