// A chart's values at the cursor, or its highest.

const MOST_LINES = 12, MOST_APART = 8;

function entry({ style, colour, label, note, value, isOdd }) {
  const swatch = element("i", style, style === "death" ? "✕" : "");
  Object.assign(swatch, { ariaHidden: "true" }).style.color = colour ?? "";
  const name = element("span", "name", label, ...(note ? [" ", element("span", "quiet", note)] : []));
  return element("li", isOdd ? "odd" : "", "", swatch, name, element("span", "value", value));
}

// Of too many lines, those that stand out are named. The rest give their range and their middle.
function folded(rows) {
  const lines = rows.filter(({ curve }) => curve.style === "line");
  if (lines.length <= MOST_LINES) return rows;
  const hasCrowd = lines.some(({ curve }) => curve.colour === null);
  const apart = lines.filter(({ curve }) => curve.odd || (hasCrowd && curve.colour !== null))
    .sort((a, b) => b.isOdd - a.isOdd).slice(0, MOST_APART);
  const rest = lines.filter((row) => !apart.includes(row));
  const known = rest.filter((row) => row.y !== null).sort((a, b) => a.y - b.y);
  const summed = (label, row, note) => ({ style: "none", label, note, y: row?.y ?? null, isEstimate: row?.isEstimate });
  const count = `${rest.length} ${apart.length ? "others" : "in all"}`;
  return [
    ...apart,
    { ...summed(count, known[known.length >> 1], "median"), ...(hasCrowd && { style: "line", colour: themed("crowd") }) },
    summed("highest", known.at(-1), known.at(-1)?.label),
    summed("lowest", known[0], known[0]?.label),
    ...rows.filter((row) => !lines.includes(row)),
  ];
}

function readChart({ chart, caption, showsLimit }, t, slack) {
  const total = totalOf(chart), at = t ?? (total && extremeShown(seriesOf(total)).t);
  caption.textContent = t !== null ? `at ${clock(t, 1)}` : total ? "at the highest sample" : "highest";
  const read = (curve) => (at === undefined || curve.style === "dot"
    ? extremeShown(seriesOf(curve)) : pointAt(seriesOf(curve), at, slack));
  const isAbove = (curve) => !showsLimit && (curve.style === "limit" || (total && curve.style === "faint"));
  const rows = chart.curves.map((curve) => ({
    ...read(curve), ...(isLayer(curve) && total && { isEstimate: read(total).isEstimate }),
    curve, style: curve.style, colour: colourOf(curve, chart), isOdd: Boolean(curve.odd),
    label: curve.label + (isAbove(curve) ? " ↑" : ""), note: curve.note,
  }));
  if (total) rows.reverse(); // as they are stacked
  const valued = (row) => ({ ...row, value: (row.isEstimate && row.y !== null ? "≈ " : "") + amount(row.y, chart.unit) });
  const key = { style: total ? "hatching" : "estimate", label: "", note: "≈ estimated, not measured", value: "" };
  return [...folded(rows).map(valued), ...(chart.curves.some((each) => seriesOf(each).estimates) ? [key] : [])];
}
