// A lane of the timeline for each worker and each device. They are canvases, since a run may have 50,000 bars.

const LANE_HEIGHT = 22;
// A bar's height tells its kind too. Failures are painted last, so that no short pass covers one.
const BAR_HEIGHTS = { passed: 14, known: 8, fixed: 18, failed: LANE_HEIGHT };
const LEAST_DRAG = 5;

const outagesOf = one => one.ran.outages ?? [];
// Each shard has its own workers, devices and clock.
const shardPrefix = ran => (ran.shard ? `shard ${ran.shard}, ` : "");
const workerName = ran => `${shardPrefix(ran)}worker ${ran.worker}`;

function describeOutage({ device, was_reset, is_back, seconds, why }) {
  const end = is_back ? "came back" : "was set aside";
  return `${device} ${was_reset ? "was reset" : "failed"}, and ${end} after ${duration(seconds)}: ${why}`;
}

const hasRounds = one => readingsOf(one).some(({ metric }) => metric.rounds.length > 1);

function lanesOf(ran) {
  const lanes = new Map();
  function laneFor(name, isDevice) {
    if (!lanes.has(name)) {
      lanes.set(name, { name, isDevice, bars: [], outages: [], canvas: make("canvas", { role: "img" }) });
    }
    return lanes.get(name);
  }
  for (const one of [...ran].sort((a, b) => a.ran.start - b.ran.start)) {
    const deviceLane = device => laneFor(shardPrefix(one.ran) + device, true);
    const worker = laneFor(workerName(one.ran), false);
    let { start } = one.ran;
    // Cases with `rounds` took turns, and are drawn one after the other.
    const last = worker.bars.at(-1);
    if (last && hasRounds(last.one) && hasRounds(one)) start = Math.max(start, last.end);
    const end = start + one.seconds;
    worker.bars.push({ one, start, end });
    for (const outage of outagesOf(one)) {
      const down = { one, outage, start: outage.start, end: outage.start + outage.seconds };
      worker.outages.push(down);
      deviceLane(outage.device).outages.push(outage.is_back ? down : { ...down, end: runSeconds });
      // It held that device until then, and came to the next one afterwards.
      deviceLane(outage.device).bars.push({ one, start: Math.min(start, down.start), end: down.start });
      start = Math.min(end, down.end);
    }
    for (const device of one.ran.devices) deviceLane(device).bars.push({ one, start, end });
  }
  return [...lanes.values()].sort((a, b) => a.isDevice - b.isDevice || naturally(a.name, b.name));
}

// Cases that share a device overlap.
function idleShare(lane) {
  const bars = [...lane.bars, ...lane.outages].sort((a, b) => a.start - b.start);
  let busy = 0;
  let reached = 0;
  for (const { start, end } of bars) {
    busy += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return Math.max(0, 1 - busy / runSeconds);
}

function followPointer(lane, span, readout, zoom) {
  const { canvas } = lane;
  const timeAt = x => span.from + (x * span.length) / canvas.clientWidth;
  function barAt(x) {
    const [from, to] = [timeAt(x - 1), timeAt(x + 1)];
    const near = [...lane.outages, ...lane.bars].filter(bar => bar.start <= to && bar.end >= from);
    return near.find(bar => bar.outage || kindWithFound(bar.one) === "failed") ?? near[0];
  }
  let pressedAt = null;
  canvas.onpointerdown = event => {
    pressedAt = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    const bar = barAt(event.offsetX);
    if (bar) readout.textContent = describeBar(bar);
  };
  canvas.onpointerup = event => {
    if (pressedAt === null) return;
    const from = Math.min(event.offsetX, pressedAt);
    const to = Math.max(event.offsetX, pressedAt);
    const bar = barAt(event.offsetX);
    if (to - from > LEAST_DRAG) zoom(timeAt(from), timeAt(to) - timeAt(from));
    else if (bar) location.hash = address({ case: bar.one.id });
    pressedAt = null;
  };
}

function describeBar({ one, outage }) {
  if (outage) return describeOutage(outage);
  const own = `${one.id}: ${STATUSES[one.status].word}, ${duration(one.seconds)}`;
  return one.found ? `${own}; of its cases, ${describeFound(one)}` : own;
}

function drawLane({ canvas, bars, outages }, span, chosen) {
  const width = canvas.clientWidth;
  canvas.width = width * devicePixelRatio;
  canvas.height = LANE_HEIGHT * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const colour = name => getComputedStyle(canvas).getPropertyValue(`--${name}`);
  // Clamped, since a bar may be far wider than the canvas.
  const x = time => Math.max(-2, Math.min(width + 2, ((time - span.from) * width) / span.length));
  const isOnShow = bar => bar.end >= span.from && bar.start <= span.from + span.length;

  function paint(some, colourName, height) {
    pen.fillStyle = colour(colourName);
    for (const { start, end } of some ?? []) {
      const length = x(end) - x(start);
      // A bar that can spare it leaves a gap before the next.
      pen.fillRect(x(start), (LANE_HEIGHT - height) / 2, length > 4 ? length - 1 : Math.max(length, 1), height);
    }
  }
  const groups = groupBy(bars.filter(isOnShow), bar => (chosen.has(bar.one) ? kindWithFound(bar.one) : "other"));
  paint([...(groups.get("other") ?? []), ...(groups.get("skipped") ?? [])], "line", BAR_HEIGHTS.passed);
  for (const [kind, height] of Object.entries(BAR_HEIGHTS)) paint(groups.get(kind), `${kind}-fill`, height);

  const shownOutages = outages.filter(isOnShow);
  paint(shownOutages, "card", LANE_HEIGHT);
  pen.strokeStyle = colour("quiet");
  for (const { start, end } of shownOutages) hatch(pen, x(start), x(end));
}

function hatch(pen, left, right) {
  pen.strokeRect(left + 0.5, 0.5, Math.max(2, right - left - 1), LANE_HEIGHT - 1);
  for (let x = left + 5; x < right; x += 5) pen.strokeRect(Math.round(x) + 0.5, 0, 0, LANE_HEIGHT);
}
