// The place in the report that the address names: a view, its filters, a line of a source and an open case.

const FILTERS = ["text", "target", "kind"];
const PLACE_KEYS = ["view", ...FILTERS, "file", "line", "case"];

function currentPlace() {
  const hash = location.hash.slice(1);
  let named = new URLSearchParams(hash);
  if (hash && !PLACE_KEYS.some(key => named.has(key))) {
    // `report.html#conv` is a filter, in which `+` and `&` are plain text.
    const text = hash.replaceAll("+", "%2B").replaceAll("&", "%26");
    named = new URLSearchParams(`view=support&text=${text}`);
  }
  return Object.fromEntries(PLACE_KEYS.map(key => [key, named.get(key) ?? ""]));
}

// The address of the current place, with these parts changed and no case open unless they name one.
function address(changes) {
  const place = { ...currentPlace(), case: "", ...changes };
  place.view ||= "summary";
  const given = Object.entries(place).filter(([, value]) => value);
  return `#${new URLSearchParams(given)}`;
}

function casesAt({ text, target, kind }) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  return cases.filter(one => {
    if (target && one.target !== target) return false;
    if (kind && one.kind !== kind) return false;
    return words.every(word => one.id.toLowerCase().includes(word));
  });
}

// What rates are taken of: among the failures alone, every rate would be 0%.
const casesOfAnyResult = () => casesAt({ ...currentPlace(), kind: "" });
