// Places the tasks of a graph in columns, each to the right of all that it needs.

const SWEEPS = 6;
// In rows: the room that edges get as they pass through a column, and the gap between unconnected parts.
const PASSAGE = 0.2;
const GAP = 0.4;

// By name and not by state, so that the picture stays put while the work moves through it.
const byName = new Intl.Collator("en", { numeric: true }).compare;

// Gives the column and middle row of each task, and the places that each edge passes through.
export function place(ids, edges) {
  const nodes = new Map(ids.toSorted(byName).map((id) => [id, node(1)]));
  for (const [from, to] of edges) join(nodes.get(from), nodes.get(to));
  const all = [...nodes.values()];
  setColumns(all);
  for (const one of all) Object.assign(one, { before: new Set(), after: new Set() });
  const routes = edges.map(([from, to]) => route(nodes.get(from), nodes.get(to)));
  let top = 0;
  for (const first of all) {
    if (first.row !== undefined) continue;
    const part = new Set([first]);
    for (const one of part) for (const other of [...one.before, ...one.after]) part.add(other);
    top += setRows([...part], top) + GAP;
  }
  return { places: nodes, routes };
}

const node = (size, column) => ({ size, column, before: new Set(), after: new Set(), passages: [] });

function join(from, to) {
  from.after.add(to);
  to.before.add(from);
}

function setColumns(all) {
  const column = (one) => {
    if (one.column === undefined) {
      one.column = 0;
      one.column = Math.max(-1, ...[...one.before].map(column)) + 1;
    }
    return one.column;
  };
  all.forEach(column);
  // What needs nothing stands just before its first use, which keeps its edges short.
  for (const one of all) {
    if (!one.before.size && one.after.size) one.column = Math.min(...[...one.after].map(column)) - 1;
  }
}

// A long edge gets room in each column on its way, or it would seem to join the tasks that it ran behind.
function route(from, to) {
  const stops = [from];
  for (let column = from.column + 1; column < to.column; column++) {
    stops.push((from.passages[column] ??= node(PASSAGE, column)));
  }
  stops.push(to);
  stops.slice(1).forEach((stop, index) => join(stops[index], stop));
  return stops;
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

// Each is drawn towards its neighbours, as far as the others in its column leave room. Gives the height.
function setRows(part, top) {
  const columns = Object.values(Object.groupBy(part, (one) => one.column));
  const height = Math.max(...columns.map((column) => sum(column, (one) => one.size)));
  for (const column of columns) stack(column, top, top + height, () => top);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const [order, side] = sweep % 2 ? [columns.toReversed(), "after"] : [columns, "before"];
    const wish = (one) =>
      one[side].size ? sum([...one[side]], (other) => other.row) / one[side].size : one.row;
    for (const column of order) stack(column, top, top + height, wish);
  }
  return height;
}

function stack(column, top, bottom, wish) {
  const wishes = new Map(column.map((one) => [one, wish(one)]));
  column.sort((a, b) => wishes.get(a) - wishes.get(b));
  let [free, rest] = [top, sum(column, (one) => one.size)];
  for (const [row, peers] of Map.groupBy(column, (one) => wishes.get(one))) {
    free = Math.min(Math.max(free, row - sum(peers, (one) => one.size) / 2), bottom - rest);
    for (const one of peers) {
      one.row = free + one.size / 2;
      free += one.size;
      rest -= one.size;
    }
  }
}
