// How accurate? Each compared case's errors, layer by layer.

const MEASURES = [
  { key: "snr_db", name: "SNR in dB", better: "higher", boundKey: "min_snr_db" },
  { key: "cosine", name: "Cosine", better: "higher", boundKey: "min_cosine" },
  { key: "mismatch", name: "Share of elements out of tolerance", better: "lower", boundKey: "max_mismatch" },
  { key: "max_abs", name: "Largest absolute error", better: "lower" },
];
const PASSES_BEFORE_DIVERGENCE = 3;

const isCompared = one => one.more.tensors.length > 0;
const hasLayers = one => one.more.tensors.length > 2;
const firstDivergence = one => one.more.tensors.find(tensor => !tensor.passed);

// Null if no tensor has this measure.
function worst(one, key) {
  const values = one.more.tensors.map(tensor => tensor[key]).filter(value => value != null);
  if (values.length === 0) return null;
  const { better } = MEASURES.find(measure => measure.key === key);
  return better === "higher" ? leastOf(values) : mostOf(values);
}

// As where a tensor has NaN. The figures of the other tensors then say nothing of the worst.
const lacksFigure = (one, key) => one.more.tensors.some(tensor => !tensor.passed && tensor[key] == null);
const worstFigure = (one, key, digits) => (lacksFigure(one, key) ? "none" : figure(worst(one, key), digits));

function leastAccurateFirst(some) {
  const ranked = some.map(one => ({
    one,
    diverges: firstDivergence(one) ? 1 : 0,
    snr: lacksFigure(one, "snr_db") ? -Number.MAX_VALUE : (worst(one, "snr_db") ?? Number.MAX_VALUE),
  }));
  ranked.sort((a, b) => b.diverges - a.diverges || a.snr - b.snr);
  return ranked.map(({ one }) => one);
}

function accuracyView(kept) {
  const compared = leastAccurateFirst(kept.filter(isCompared));
  if (compared.length === 0) return nothing("None of these cases compared tensors.");
  const plotCard = one => card([badge(one.status), caseLink(one)], null, box("div.body", layerPlots(one)));
  const columns = [
    { name: "Case", cell: namedCase },
    { name: "Tensors", isNumber: true, cell: one => whole(one.more.tensors.length) },
    { name: "Lowest SNR, dB", isNumber: true, cell: one => worstFigure(one, "snr_db", 3) },
    { name: "Lowest cosine", isNumber: true, cell: one => worstFigure(one, "cosine", 6) },
    { name: "Largest error", isNumber: true, cell: one => worstFigure(one, "max_abs", 3) },
    { name: "Held to", cell: one => describeLimits(one.more.bounds) || quiet("default") },
    { name: "First divergence", cell: one => box("span.id", firstDivergence(one)?.name) },
  ];
  return [
    paged(box("div"), compared.filter(hasLayers), 3, plotCard),
    card("Compared cases", "the least accurate first", table(columns, compared, 50)),
  ];
}

// Every measure that has a bound, and at least two.
function plottedMeasures(one) {
  const bounds = { ...one.more.bounds };
  bounds.max_mismatch ??= 0;
  const taken = MEASURES.filter(measure => worst(one, measure.key) !== null);
  const measures = taken.map(measure => ({ ...measure, bound: bounds[measure.boundKey] }));
  const bounded = measures.filter(measure => measure.bound != null);
  const others = measures.filter(measure => measure.bound == null);
  return [...bounded, ...others].slice(0, Math.max(2, bounded.length));
}

function layerPlots(one) {
  const { tensors } = one.more;
  const failed = tensors.filter(tensor => !tensor.passed);
  let verdict = `All ${whole(tensors.length)} tensors are within their bounds.`;
  if (failed.length > 0) {
    const share = `${whole(failed.length)} of ${whole(tensors.length)} tensors failed.`;
    const [{ name, snr_db }] = failed;
    const snr = snr_db == null ? "which has no finite SNR" : `with an SNR of ${figure(snr_db, 3)} dB`;
    verdict = ["First divergence at ", box("b.id", name), `, ${snr}. `, share];
  }
  const plots = plottedMeasures(one).map(measure => plot(tensors, measure));
  return [box("p", verdict), box("div.plots", plots)];
}

function tensorTable(one) {
  const named = ({ passed, name }) => box("div.named", kindSign(passed ? "passed" : "failed"), box("span.id", name));
  const columns = [
    { name: "Tensor", cell: named },
    { name: "SNR, dB", isNumber: true, cell: tensor => figure(tensor.snr_db, 3) },
    { name: "Cosine", isNumber: true, cell: tensor => figure(tensor.cosine, 6) },
    { name: "Max abs", isNumber: true, cell: tensor => figure(tensor.max_abs, 3) },
    { name: "Max rel", isNumber: true, cell: tensor => figure(tensor.max_rel, 3) },
  ];
  // It opens just above the first divergence.
  const { tensors } = one.more;
  const start = tensors.indexOf(firstDivergence(one)) - PASSES_BEFORE_DIVERGENCE;
  if (start <= 0) return table(columns, tensors, 100);
  const showAll = button(`Show the ${whole(start)} before`, () => {
    focusFirstControl([fill(holder, table(columns, tensors, start + 100))]);
  });
  const holder = box("div", box("div.more", showAll), table(columns, tensors.slice(start), 100));
  return holder;
}
