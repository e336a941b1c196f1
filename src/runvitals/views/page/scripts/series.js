// Reads values from series.

const seriesOf = (curve) => data.series[curve.series];
const isLayer = (curve) => curve.style.endsWith("layer");
const totalOf = (chart) => chart.curves.find((each) => each.style === "total");
const isKnown = (value) => (value ?? null) !== null;

function indexAfter(times, t) {
  let low = 0, high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < t) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The value of the sample nearest to `t`, unless that time is in a gap. `slack` is what a pointer can miss by.
function pointAt({ t: times, y, estimates = [] }, t, slack) {
  const after = indexAfter(times, t);
  const known = [after - 1, after].filter((index) => isKnown(y[index]));
  const [nearest] = known.sort((a, b) => Math.abs(times[a] - t) - Math.abs(times[b] - t));
  if (known.length < 2 && !(Math.abs(times[nearest] - t) <= slack)) return { t, y: null };
  return { t, y: y[nearest], isEstimate: estimates[indexAfter(estimates, nearest)] === nearest };
}

// The highest point in view or, with a `sign` of -1, the lowest.
function extremeShown(series, sign = 1) {
  const [from, to] = range.map((t) => indexAfter(series.t, t));
  let best = { t: range[0], y: null };
  const consider = (t, y) => { if (y !== null && (best.y === null || sign * y > sign * best.y)) best = { t, y }; };
  for (let index = from; index < to; index++) consider(series.t[index], series.y[index]);
  for (const edge of range) consider(edge, pointAt(series, edge, 0).y);
  return pointAt(series, best.t, 0);
}

// One after the other, with gaps between them.
function joined(several) {
  let count = 0;
  const estimates = several.flatMap(({ y, estimates = [] }) => {
    const first = count;
    count += y.length + 1;
    return estimates.map((index) => first + index);
  });
  return { t: several.flatMap(({ t }) => [...t, null]), y: several.flatMap(({ y }) => [...y, null]), estimates };
}

// Of very many lines, keeps only those that the ones before them do not cover.
function unhidden(several) {
  const MOST_LINES = 512, COLUMNS = 250, ROWS = 150;
  if (several.length <= MOST_LINES) return several;
  const top = several.reduce((most, { y }) => Math.max(most, ...y), 0), covered = new Set();
  return several.filter(({ t, y }) => {
    const before = covered.size;
    y.forEach((value, n) => covered.add(
      Math.round((t[n] / data.seconds) * COLUMNS) + (COLUMNS + 1) * Math.round(((value ?? -top) / top) * ROWS)));
    return covered.size > before;
  });
}

// The values that were measured, and the stretches that lead to and from an estimate.
function byCertainty({ t, y, estimates = [] }) {
  const isEstimate = new Set(estimates), estimated = { t: [], y: [] };
  const joins = (n) => isKnown(y[n]) && isKnown(y[n + 1]) && (isEstimate.has(n) || isEstimate.has(n + 1));
  const add = (time, value) => { estimated.t.push(time); estimated.y.push(value); };
  y.forEach((value, n) => {
    if (!(isEstimate.has(n) || joins(n) || joins(n - 1))) return;
    add(t[n], value);
    if (!joins(n)) add(t[n], null);
  });
  return { measured: { t, y: y.map((value, n) => (isEstimate.has(n) ? null : value)) }, estimated };
}

// Plotly's own stacking would fill a gap with zeros, so each unbroken run is a closed shape.
function stackShapes(layers) {
  const times = layers[0]?.t ?? [], runs = [[]];
  times.forEach((_, index) => {
    if (layers.some((layer) => layer.y[index] !== null)) runs.at(-1).push(index);
    else if (runs.at(-1).length) runs.push([]);
  });
  let floor = times.map(() => 0);
  return layers.map((layer) => {
    const below = floor, above = floor.map((y, index) => y + (layer.y[index] ?? 0));
    floor = above;
    const outline = (top, bottom) => runs.flatMap((run) =>
      [...run.map((index) => top[index]), ...run.map((index) => bottom[index]).reverse(), null]);
    return { x: outline(times, times), y: outline(above, below) };
  });
}
