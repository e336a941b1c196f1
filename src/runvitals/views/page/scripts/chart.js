// Draws one chart.

const TALL = 330, SHORT = 130, PHONE_TALL = 240;
const FAR_LIMIT = 3; // a limit this many times the job's use would flatten the chart

function colourOf(curve, chart) {
  const name = { limit: "bad", total: "ink", dot: "ink", "pale layer": "pale" }[curve.style];
  if (name) return themed(name);
  if (curve.style === "faint" && totalOf(chart)) return themed("quiet");
  return curve.colour === null ? themed("crowd") : PALETTE[curve.colour % PALETTE.length];
}

function lineTrace(meta, { t, y }, line, dotSize) {
  const isAlone = (value, n) => value !== null && !isKnown(y[n - 1] ?? y[n + 1]);
  const trace = { meta, x: t, y, mode: "lines", line: { ...line, simplify: false } };
  const marker = { color: line.color, size: y.map((value, n) => dotSize * isAlone(value, n)), line: { width: 0 } };
  return y.some(isAlone) ? { ...trace, mode: "lines+markers", marker } : trace;
}

function traces(chart) {
  const layers = chart.curves.filter(isLayer), shapes = stackShapes(layers.map(seriesOf));
  const height = (curve) => (curve.odd ? 2 : curve.colour === null ? 0 : 1);
  // The crowd of grey lines lies beneath the rest, as one trace, since Plotly is slow with hundreds.
  const crowd = chart.curves.filter((curve) => !height(curve));
  return [...crowd.slice(0, 1), ...chart.curves.filter(height).sort((a, b) => height(a) - height(b))].flatMap((curve) => {
    const series = height(curve) ? seriesOf(curve) : joined(unhidden(crowd.map(seriesOf)));
    const color = colourOf(curve, chart), meta = curve.style;
    if (isLayer(curve)) return { meta, ...shapes[layers.indexOf(curve)], mode: "none", fill: "toself", fillcolor: color };
    if (meta === "dot") {
      return { meta, x: series.t, y: series.y, mode: "markers", marker: { color, symbol: "diamond-open", size: 9 } };
    }
    const line = { color, dash: { limit: "dash", faint: "dot" }[meta] ?? "solid", width: [1, 1.5, 2.5][height(curve)] };
    const { measured, estimated } = byCertainty(series), dotSize = height(curve) ? 4 : 2;
    const drawn = [lineTrace(meta, measured, line, dotSize)];
    if (!estimated.t.length) return drawn;
    const hatching = meta !== "total" ? [] : [{
      meta: "hatching", ...stackShapes([estimated])[0], mode: "none", fill: "toself", fillcolor: "rgba(0,0,0,0)",
      fillpattern: { shape: "/", size: 7, solidity: 0.15, fgcolor: themed("card"), fgopacity: 0.6 },
    }];
    return [...hatching, lineTrace("estimate", estimated, { ...line, dash: "5px,3px" }, dotSize), ...drawn];
  });
}

function gapLabels({ t, y }, width) {
  const known = t.flatMap((time, n) => (y[n] === null ? [] : [n]));
  return known.slice(1).flatMap((n, before) => {
    const from = Math.max(t[known[before]], range[0]), to = Math.min(t[n], range[1]);
    const isWideGap = n > known[before] + 1 && ((to - from) / (range[1] - range[0])) * width > 80;
    return isWideGap ? [{ x: (from + to) / 2, yref: "paper", y: 0.5, text: "not measured", showarrow: false }] : [];
  });
}

// Plotly gets no events, as it would keep a finger from scrolling the page. cursor.js takes them.
function plot(card, plotted, { height, yaxis, shapes, annotations = [] }) {
  const width = card.frame.clientWidth, grid = { gridcolor: themed("rule"), zeroline: false };
  const t = Math.max(MARGIN.t, ...annotations.map((each) => (each.y === 1 ? each.yshift + FLAG + 2 : 0)));
  Plotly.react(card.plot, plotted, {
    width, height: height + t - MARGIN.t, margin: { ...MARGIN, t, autoexpand: false }, shapes, annotations,
    showlegend: false, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: themed("quiet") },
    xaxis: { ...grid, ticklabelstandoff: 4, tickangle: 0, ...timeTicks(width - MARGIN.l), range: [...range] },
    yaxis: { ...grid, ...yaxis, ticklabelstandoff: 6 },
  }, { staticPlot: true, typesetMath: false });
}

function drawChart(card) {
  const { chart } = card, total = totalOf(chart), width = plotWidth(card);
  const extremes = (styles, sign) => chart.curves.filter((each) => styles.includes(each.style))
    .map((each) => extremeShown(seriesOf(each), sign).y).filter(isKnown);
  const highest = (...styles) => Math.max(0, ...extremes(styles, 1));
  const used = highest("line", "total", "dot") || highest("faint"), aside = highest("faint"), limit = highest("limit");
  const isFar = chart.unit !== "cores" && limit > used * FAR_LIMIT && !(chart.findings.length && aside > limit * 0.9);
  const showsLimit = (card.showsLimit = !isFar || card.wantsLimit);
  card.toggle.hidden = !isFar;
  card.toggle.textContent = showsLimit ? "Fit to use" : `Show the limit, ${amount(limit, chart.unit)} ↑`;
  const least = { ratio: 0.1, cores: 0.1, seconds: 1e-6 }[chart.unit] ?? 1;
  const most = Math.max(used, showsLimit ? Math.max(limit, aside) : 0);
  const bottom = chart.from_zero === false ? Math.min(most, ...extremes(["line"], -1)) : 0;
  const top = bottom + Math.max(most - bottom, least) * 1.07;
  const tall = width < 500 ? PHONE_TALL : TALL;
  const height = chart.title === "Memory" ? tall : Math.max(SHORT, Math.min(chart.curves.length, 9) * 19 + 8);
  // What else counts against a far limit, such as a host's other jobs, is far too.
  plot(card, card.traces.filter((trace) => showsLimit || !total || trace.meta !== "faint"), {
    height, shapes: findingShapes(chart.findings),
    annotations: [...flags(chart.findings, width), ...(total ? gapLabels(seriesOf(total), width) : [])],
    yaxis: { ...valueTicks(bottom, top, chart.unit, height / 38), range: [bottom, top] },
  });
}
