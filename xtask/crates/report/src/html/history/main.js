// The history's two views and their filter. The address holds both.

const { trends, words, warnings } = JSON.parse(document.getElementById("results").textContent);
const STANDINGS = {
  failing: { style: "failed", name: "✕ failing" },
  blocked: { style: "failed", name: "! blocked" },
  flaky: { style: "known", name: "≈ flaky" },
  fixed: { style: "fixed", name: "▲ fixed" },
  known: { style: "known", name: "○ known" },
  passing: { style: "passed", name: "✓ passing" },
};

for (const [number, series] of trends.series.entries()) {
  const said = words[number];
  Object.assign(series, { title: said.title, extent: said.extent });
  for (const [index, one] of series.cases.entries()) one.words = said.cases[index];
  for (const [index, metric] of series.metrics.entries()) Object.assign(metric, { series, words: said.metrics[index] });
}
const metrics = trends.series.flatMap(series => series.metrics);

function casesView(isKept) {
  const legend = box("div.tools", quiet("Oldest commit first. After a dotted line come uncommitted changes."), box("span.legend", Object.keys(MARKS).map(markSample)));
  return [legend, trends.series.map(series => seriesCard(series, series.cases.filter(isKept)))];
}

function seriesCard(series, kept) {
  const head = box("div.head.series", box("h2", series.title), quiet(series.extent));
  const rows = paged(box("div"), kept, 20, one => trendRow(one, series.points));
  const steady = box("div.more.quiet", `${counted(series.always_passed, "case")} passed in every run.`);
  return box("section.card", head, rows, steady);
}

function trendRow(one, points) {
  const { style, name } = STANDINGS[one.standing];
  const title = box("div.named", box(`span.badge.${style}`, name), box("span.id", breakable(one.id)));
  const lines = one.words.map(line => box("li", line));
  return box("div.trend", box("div", title, box("ul", lines)), strip(one, points));
}

// Each series has a plot of its own.
function metricsView(isKept) {
  const groups = [...groupBy(metrics.filter(isKept), ({ id, name }) => JSON.stringify([id, name])).values()];
  if (groups.length === 0) return nothing("No case matches.");
  const key = "A dot is a commit's median, and a bar the range of its runs. ✕ broke a limit, and ○ has uncommitted changes.";
  const draw = group => {
    const title = [box("b.id", group[0].name), box("span.id.quiet", breakable(group[0].id))];
    return card(title, null, box("div.body.plots", group.map(metricPlot)));
  };
  return [box("div.tools", quiet(key)), paged(box("div"), groups, 10, draw)];
}

const VIEWS = [{ key: "cases", name: "Cases", draw: casesView }];
if (metrics.length > 0) VIEWS.push({ key: "metrics", name: "Metrics", draw: metricsView });
const form = find("form");
const currentPlace = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const address = changes => `#${new URLSearchParams({ ...currentPlace(), ...changes })}`;

function draw() {
  const { view, text = "" } = currentPlace();
  const shown = VIEWS.find(({ key }) => key === view) ?? VIEWS[0];
  for (const view of VIEWS) {
    view.tab.href = address({ view: view.key });
    view.tab.ariaCurrent = view === shown ? "page" : null;
  }
  if (form.elements.text.value !== text) form.elements.text.value = text;
  const wanted = text.toLowerCase().split(/\s+/);
  fill(find("main"), shown.draw(({ id }) => wanted.every(word => id.toLowerCase().includes(word))));
}

function describeStandings() {
  const byStanding = groupBy(trends.series.flatMap(series => series.cases), one => one.standing);
  const count = standing => new Set(byStanding.get(standing).map(one => one.id)).size;
  const counts = Object.keys(STANDINGS).map(it => byStanding.has(it) && `${whole(count(it))} ${it}`);
  return joined([`${whole(trends.series.length)} series`, ...counts], " · ");
}

fill(find("#totals"), describeStandings());
for (const warning of warnings) find("header").append(box("p.warning", `⚠ ${warning}`));
for (const view of VIEWS) {
  view.tab = box("a", view.name);
  find("nav").append(view.tab);
}
form.onsubmit = event => event.preventDefault();
form.oninput = () => location.replace(address({ text: form.elements.text.value }));
window.onhashchange = draw;
draw();
