// How fast? Each metric as a bar beside its reference's, with a dot for each round and a line at each limit.

const MOST_DOTS = 50;

const hasMetrics = one => Object.keys(one.more.metrics).length > 0;
const readingsOf = one => Object.entries(one.more.metrics).map(([name, metric]) => ({ one, name, metric }));

// With the digits that tell it from its limits.
function times(ratio, { min_ratio, max_ratio }) {
  if (ratio >= 100) return `${figure(ratio)}×`;
  const others = [min_ratio, max_ratio].filter(limit => limit != null && limit !== ratio);
  const digits = [3, 4, 5, 6].find(digits => others.every(limit => limit.toFixed(digits) !== ratio.toFixed(digits)));
  return `${ratio.toFixed(digits ?? 3)}×`;
}

// A metric that has not passed has failed only if it is surely past a limit.
function statusOf({ passed, value, ratio, interval, limits }) {
  if (passed) return "passed";
  const isPast = (low, high, min, max) => high < (min ?? -Infinity) || low > (max ?? Infinity);
  if (isPast(value, value, limits.min, limits.max)) return "failed";
  const [low, high] = interval ?? [ratio, ratio];
  return ratio != null && isPast(low, high, limits.min_ratio, limits.max_ratio) ? "failed" : "error";
}

// The larger, the worse. Less is taken to be better, unless only `min_ratio` is given.
function worsening({ ratio, limits }) {
  if (ratio == null) return 0;
  return limits.min_ratio != null && (limits.max_ratio == null || ratio < 1) ? 1 / ratio : ratio;
}

function worstFirst({ metric: a }, { metric: b }) {
  const rankOf = metric => ["failed", "error", "passed"].indexOf(statusOf(metric));
  return rankOf(a) - rankOf(b) || worsening(b) - worsening(a);
}

function speedView(kept) {
  const readings = kept.flatMap(readingsOf).sort(worstFirst);
  if (readings.length === 0) return nothing("None of these cases has a metric.");
  const keys = [
    legendKey("own", "Median"),
    legendKey("theirs", "Reference"),
    legendKey("round", "One round"),
    legendKey("limit", "Limit"),
  ];
  const groups = [...groupBy(readings, reading => reading.name).values()];
  return [box("div.tools", box("span.legend", keys)), paged(box("div"), groups, 20, metricCard)];
}

function metricCard(readings) {
  const { failed, error } = Object.fromEntries(groupBy(readings, ({ metric }) => statusOf(metric)));
  const remarks = [
    counted(readings.length, "case"),
    failed && `${whole(failed.length)} not within the limits`,
    error && `${whole(error.length)} not judged`,
  ];
  const rows = paged(box("div"), readings, 10, ({ one, metric }) => metricRow(caseLink(one), one, metric));
  return card(box("b.id", readings[0].name), joined(remarks, ", "), rows);
}

function metricRow(title, one, metric) {
  const { ratio, interval, rounds, limits } = metric;
  const status = statusOf(metric);
  const range = interval?.map(end => times(end, limits)).join(" to ");
  const spread = joined([range, rounds.length > 1 && counted(rounds.length, "round")], ", ");
  const doubt = status === "error" && (ratio == null ? "no ratio to judge" : "too much spread to tell");
  const lines = [doubt, spread, describeLimits(limits)].filter(Boolean).map(line => quiet(line));
  const figures = box("div.ratio", ratio != null && box("b", times(ratio, limits)), lines);
  return box(`div.metric.${status}`, box("div.named", statusSign(status), title), metricBars(one, metric), figures);
}

// In the metric's own unit.
function limitValues({ limits, reference }) {
  const values = [limits.min, limits.max];
  for (const ratio of [limits.min_ratio, limits.max_ratio]) {
    if (ratio != null && reference != null) values.push(ratio * reference);
  }
  return values.filter(value => value != null);
}

function metricBars(one, metric) {
  const name = one.target === NO_TARGET ? "this run" : one.target;
  const bars = [{ style: "own", name, median: metric.value, rounds: metric.rounds, limits: limitValues(metric) }];
  if (metric.reference != null) {
    const name = metric.against ?? "known value";
    bars.push({ style: "theirs", name, median: metric.reference, rounds: metric.reference_rounds, limits: [] });
  }
  const values = bars.flatMap(bar => [0, bar.median, ...bar.rounds, ...bar.limits]);
  const least = leastOf(values);
  const scale = { least, span: 1.03 * (mostOf(values) - least) || 1 };
  const drawn = bars.map(bar => metricBar(bar, scale));
  return box("div.bars", drawn);
}

function metricBar({ style, name, median, rounds, limits }, { least, span }) {
  const at = value => `left:${(100 * (value - least)) / span}%`;
  const width = `width:${(100 * Math.abs(median)) / span}%`;
  const sorted = [...rounds].sort((a, b) => a - b);
  const track = make("div.track", { "aria-hidden": true });
  track.append(make(`i.${style}`, { style: `${at(Math.min(0, median))}; ${width}` }));
  for (const round of dotsOf(sorted)) track.append(make("i.round", { style: at(round) }));
  for (const limit of limits) track.append(make("i.limit", { style: at(limit) }));
  const range = sorted[0] !== sorted.at(-1) && quiet(`${figure(sorted[0])} to ${figure(sorted.at(-1))}`);
  return [make("span.whose", { title: name }, name), track, box("span.value", told(median, limits), range)];
}

// With the digits that tell it from its limits.
function told(value, limits) {
  const tells = digits => limits.every(limit => limit === value || figure(limit, digits) !== figure(value, digits));
  return figure(value, [6, 9, 12, 15].find(tells) ?? 6);
}

// Evenly chosen, with the least and the most.
function dotsOf(sorted) {
  if (sorted.length < 2) return [];
  const every = Math.ceil(sorted.length / MOST_DOTS);
  return sorted.filter((_, index) => index % every === 0 || index === sorted.length - 1);
}
