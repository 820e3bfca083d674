// Numbers and names as people read them.

const whole = new Intl.NumberFormat("en").format;
const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;
const joined = (parts, separator) => parts.filter(Boolean).join(separator);

// Rounded down, so that 100% means all.
const percent = (part, total) => `${Math.floor((100 * part) / total)}%`;

const wholeDigits = size => Math.floor(Math.log10(size)) + 1;

function figure(value, digits = 4) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e12)) return value.toExponential(2).replace(/\.?0+e/, "e");
  if (size >= 1000) return value.toLocaleString("en", { maximumFractionDigits: Math.max(0, digits - wholeDigits(size)) });
  return String(Number(value.toPrecision(digits)));
}

function duration(seconds) {
  if (seconds < 1) return `${figure(Math.round(seconds * 1e4) / 10, 3)} ms`;
  if (seconds < 100) return `${figure(seconds, 3)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 100) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// The bounds or limits that were given, by the names that they have in a suite.
function describeLimits(limits) {
  const given = Object.entries(limits ?? {}).filter(([, value]) => value != null);
  return given.map(([key, value]) => `${key}\u00a0${figure(value, 7)}`).join(", ");
}

function withoutMiddle(text, most) {
  if (text.length <= most) return text;
  return `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}`;
}

// Up to and with the last `::`.
function parentOf(id) {
  const end = id.lastIndexOf("::");
  return end < 0 ? "" : id.slice(0, end + 2);
}

// About `count` round values from `low` to `high`.
function ticks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}
