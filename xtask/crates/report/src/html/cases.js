// The run's data, and ways to count and group it.

const { cases, tests, causes, warnings, run, coverage } = JSON.parse(document.getElementById("results").textContent);
const NO_TARGET = "no target";
const hasKnown = cases.some(one => one.more?.known);

// What a result means to the reader, the most urgent first. Each has a sign, so colour is never needed.
const KINDS = {
  failed: { sign: "✕", name: hasKnown ? "New failures" : "Failures" },
  fixed: { sign: "▲", name: "New passes" },
  known: { sign: "○", name: "Known failures" },
  passed: { sign: "✓", name: "Passed" },
  skipped: { sign: "–", name: "Skipped" },
};
const STATUSES = {
  failed: { kind: "failed", sign: "✕", word: "failed" },
  error: { kind: "failed", sign: "!", word: "error" },
  timeout: { kind: "failed", sign: "◷", word: "timed out" },
  crashed: { kind: "failed", sign: "↯", word: "crashed" },
  xpassed: { kind: "fixed", sign: "▲", word: "new pass" },
  xfailed: { kind: "known", sign: "○", word: "known failure" },
  flaky: { kind: "passed", sign: "≈", word: "flaky" },
  passed: { kind: "passed", sign: "✓", word: "passed" },
  skipped: { kind: "skipped", sign: "–", word: "skipped" },
};

const NO_DETAILS = { findings: "", notes: [], tail: [], tensors: [], metrics: {}, attempts: 1 };
for (const one of cases) {
  one.kind = STATUSES[one.status].kind;
  one.target ??= NO_TARGET;
  one.more ??= NO_DETAILS;
  if (one.program != null) (cases[one.program].found ??= []).push(one);
}

// What has failed the run outside any case comes as a case too.
const isProblem = one => one.id.startsWith("xtask::problem_");
const programOf = one => cases[one.program] ?? one;

// A program that passes may have found cases that do not.
function kindWithFound(one) {
  const isThere = kind => one.kind === kind || one.found?.some(found => found.kind === kind);
  return ["failed", "fixed"].find(isThere) ?? one.kind;
}

function describeFound({ found }) {
  const counts = tally(found);
  const kinds = Object.keys(KINDS).filter(kind => counts[kind] > 0);
  return kinds.map(kind => `${KINDS[kind].name.toLowerCase()}: ${whole(counts[kind])}`).join(", ");
}

function tally(some) {
  const counts = { failed: 0, fixed: 0, known: 0, passed: 0, skipped: 0, seconds: 0 };
  for (const one of some) {
    counts[one.kind] += 1;
    counts.seconds += one.seconds;
  }
  counts.ran = some.length - counts.skipped;
  counts.working = counts.passed + counts.fixed;
  return counts;
}

const naturally = new Intl.Collator("en", { numeric: true }).compare;
const mostUrgentFirst = (a, b) => b.failed - a.failed || b.fixed - a.fixed;
const suiteOf = one => one.id.split("::", 1)[0];
const ofKind = (some, kind) => some.filter(one => one.kind === kind);
const causeOf = one => one.more.own_cause || causes[one.more.cause] || one.more.reason || STATUSES[one.status].word;

// Each group has its `name`, its `cases` and their tally.
function talliedGroups(some, nameOf) {
  return [...groupBy(some, nameOf)].map(([name, group]) => ({ name, cases: group, ...tally(group) }));
}

// The commonest first. Skips have no cause, and go by their reason.
function byCause(some) {
  const groups = groupBy(some, one => one.more.cause ?? one.more.reason);
  return [...groups.values()].sort((a, b) => b.length - a.length);
}

function targetsOf(some) {
  const targets = new Set(some.map(one => one.target));
  const hasNone = targets.delete(NO_TARGET);
  const sorted = [...targets].sort(naturally);
  return hasNone ? [...sorted, NO_TARGET] : sorted;
}

const namedTargetsOf = some => targetsOf(some).filter(target => target !== NO_TARGET);

const totals = tally(cases);
const casesThatRan = cases.filter(one => one.ran);
const runSeconds = mostOf([0.001, ...casesThatRan.map(one => one.ran.start + one.seconds)]);
