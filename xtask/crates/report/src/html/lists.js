// Ways to group and search any list.

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

// Math.min(...values) overflows the stack on a long list.
const leastOf = values => values.reduce((a, b) => Math.min(a, b));
const mostOf = values => values.reduce((a, b) => Math.max(a, b));
