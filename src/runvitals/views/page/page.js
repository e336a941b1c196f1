// Draws the charts that charts.py describes. Text from the recording goes into the page only as
// textContent, or through plain() where Plotly would take it for markup.
"use strict";
(() => {
  const data = JSON.parse(document.getElementById("data").textContent);
  const PALETTE = ["#4c7fe0", "#f08c3a", "#2fae8f", "#a873e0", "#e0b72f", "#3cb4d8", "#e0709f",
    "#86b83f", "#b08968", "#7484b8", "#d96a4f", "#5c9e6e"];
  const MARGIN = { l: 76, r: 14, b: 24, t: 8 };
  const TALL = 330, SHORT = 130, ROWS = 9, DEATHS = 2, LANE = 20, FLAG = 19, CHARACTER = 6.6;
  const FAR_LIMIT = 3; // a limit this many times the job's use would flatten the chart
  const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const TIME_STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900,
    1800, 3600, 7200, 10800, 21600, 43200, 86400];
  const WHOLE = [0, data.seconds * 1.015];

  let view = data.views[0], range = WHOLE, cards = [];

  // Numbers as people read them

  const trimmed = (number, digits) => String(Number(number.toFixed(digits)));
  const powerOf = (bytes) => Math.min(5, Math.floor(Math.log2(Math.max(1, Math.abs(bytes))) / 10));

  function amount(value, unit, isTick) {
    if (value === null) return "–";
    if (unit === "ratio") return `${trimmed(value * 100, 1)}%`;
    if (!unit.startsWith("bytes")) {
      return trimmed(value, unit === "cores" ? 2 : 0) + ({ watts: " W", celsius: " °C" }[unit] ?? "");
    }
    const power = powerOf(value), scaled = value / 1024 ** power;
    const number = isTick ? trimmed(scaled, 2) : scaled.toFixed(power && scaled < 99.95 ? 1 : 0);
    return `${number} ${SIZES[power]}${unit.slice("bytes".length)}`;
  }

  function clock(seconds, digits) {
    const t = Number(Math.max(0, seconds).toFixed(digits));
    if (data.seconds < 120) return `${t.toFixed(digits)} s`;
    const two = (number) => String(Math.floor(number)).padStart(2, "0");
    const rest = (t % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
    if (data.seconds < 3600) return `${Math.floor(t / 60)}:${rest}`;
    const days = data.seconds >= 2 * 86400 ? Math.floor(t / 86400) : 0;
    return `${days ? `${days}d ` : ""}${Math.floor(t / 3600) - days * 24}:${two((t / 60) % 60)}:${rest}`;
  }

  function multiples(step, from, to) {
    const first = Math.ceil(from / step);
    return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, n) => (first + n) * step);
  }

  function timeTicks(width) {
    const least = (range[1] - range[0]) / Math.max(2, width / 95);
    const step = TIME_STEPS.find((each) => each >= least) ?? Math.ceil(least / 86400) * 86400;
    const tickvals = multiples(step, ...range);
    return { tickvals, ticktext: tickvals.map((t) => clock(t, step < 0.1 ? 2 : step < 1 ? 1 : 0)) };
  }

  function valueTicks(top, unit, count) {
    const least = top / count;
    const isBytes = unit.startsWith("bytes");
    const base = isBytes ? 2 ** Math.floor(Math.log2(least)) : 10 ** Math.floor(Math.log10(least));
    const step = (isBytes ? [1, 2] : [1, 2, 5, 10]).map((n) => n * base).find((each) => each >= least);
    const tickvals = multiples(Math.max(step, unit === "cores" || unit === "ratio" ? 0.01 : 1), 0, top);
    return { tickvals, ticktext: tickvals.map((value) => amount(value, unit, true)) };
  }

  // Series

  const seriesOf = (curve) => data.series[curve.series];
  const isLayer = (curve) => curve.style.endsWith("layer");

  function indexAfter(times, t) {
    let low = 0, high = times.length;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (times[middle] < t) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // The nearest sample's, unless that time is in a gap. `slack` is what a pointer can miss by.
  function valueAt({ t: times, y }, t, slack) {
    const after = indexAfter(times, t);
    const known = [after - 1, after].filter((index) => (y[index] ?? null) !== null);
    const [nearest] = known.sort((a, b) => Math.abs(times[a] - t) - Math.abs(times[b] - t));
    return known.length === 2 || Math.abs(times[nearest] - t) <= slack ? y[nearest] : null;
  }

  function highestShown(series) {
    const [from, to] = range.map((t) => indexAfter(series.t, t));
    let best = { t: range[0], y: null };
    const consider = (t, y) => { if (y !== null && (best.y === null || y > best.y)) best = { t, y }; };
    for (let index = from; index < to; index++) consider(series.t[index], series.y[index]);
    for (const edge of range) consider(edge, valueAt(series, edge, 0));
    return best;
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

  // Drawing

  const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const toneOf = (finding) => themed(finding.severity === "problem" ? "bad" : "note");

  function colourOf(curve, chart) {
    const name = { limit: "bad", total: "ink", dot: "ink", "pale layer": "pale" }[curve.style];
    if (name) return themed(name);
    const isAside = curve.style === "faint" && chart.curves.some((each) => each.style === "total");
    return isAside ? themed("quiet") : PALETTE[curve.colour % PALETTE.length];
  }

  function traces(chart) {
    const layers = chart.curves.filter(isLayer), shapes = stackShapes(layers.map(seriesOf));
    return chart.curves.map((curve) => {
      const color = colourOf(curve, chart), { t, y } = seriesOf(curve);
      const common = { type: "scatter", hoverinfo: "skip", meta: curve.style };
      if (isLayer(curve)) {
        return { ...common, ...shapes[layers.indexOf(curve)], mode: "none", fill: "toself", fillcolor: color };
      }
      if (curve.style === "dot") {
        return { ...common, x: t, y, mode: "markers", marker: { color, symbol: "diamond-open", size: 9 } };
      }
      const dash = { limit: "dash", faint: "dot" }[curve.style] ?? "solid";
      const line = { color, dash, width: curve.style === "total" ? 1.25 : 1.5, simplify: false };
      const isAlone = (value, n) => value !== null && (y[n - 1] ?? y[n + 1] ?? null) === null;
      const dots = y.some(isAlone) && { color, size: y.map((v, n) => 5 * isAlone(v, n)), line: { width: 0 } };
      return { ...common, x: t, y, line, mode: dots ? "lines+markers" : "lines", ...(dots && { marker: dots }) };
    });
  }

  function findingsShown() {
    return data.findings.filter((each) => view.node === null || each.node === view.node);
  }

  // A moment is a line through every chart. A stretch is shaded on the chart that shows it.
  function findingShapes(own) {
    return findingsShown().filter((each) => each.start !== null).flatMap((finding) => {
      const place = { yref: "paper", y0: 0, y1: 1, x0: finding.start, x1: finding.end };
      const color = toneOf(finding);
      if (finding.start === finding.end) return [{ ...place, type: "line", line: { color, width: 1.25 } }];
      const band = { ...place, type: "rect", fillcolor: color, opacity: 0.09, line: { width: 0 }, layer: "below" };
      return own.includes(finding.number) ? [band] : [];
    });
  }

  // Labels above a chart, in as many rows as keep them apart.
  function flags(own, width) {
    const rows = [], pixel = (t) => ((t - range[0]) / (range[1] - range[0])) * width;
    const visible = findingsShown().filter((each) =>
      own.includes(each.number) && each.start !== null && each.end >= range[0] && each.start <= range[1]);
    return visible.slice(0, 6).map((finding) => {
      const text = `${finding.number} · ${finding.label}`, length = text.length * CHARACTER + 12;
      const x = Math.max(finding.start, range[0]), isFlipped = pixel(x) + length > width;
      const from = pixel(x) - length * isFlipped, to = from + length;
      let row = rows.findIndex((taken) => taken.every(([a, b]) => to < a || from > b));
      if (row < 0) row = rows.push([]) - 1;
      rows[row].push([from, to]);
      return {
        x, text: ` <b>${plain(text)}</b> `, xanchor: isFlipped ? "right" : "left", showarrow: false,
        yref: "paper", y: 1, yanchor: "bottom", yshift: row * FLAG, borderpad: 1,
        bgcolor: toneOf(finding), font: { color: themed("card"), size: 11 },
      };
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

  function plot(card, plotted, { height, yaxis, shapes, annotations = [] }) {
    const width = card.frame.clientWidth, grid = { gridcolor: themed("rule"), zeroline: false };
    const t = Math.max(MARGIN.t, ...annotations.map((each) => (each.y === 1 ? each.yshift + FLAG + 2 : 0)));
    if (card.chart) card.legend.style.maxHeight = `${height + t - MARGIN.t}px`;
    Plotly.react(card.plot, plotted, {
      width, height: height + t - MARGIN.t, margin: { ...MARGIN, t, autoexpand: false }, shapes, annotations,
      showlegend: false, hovermode: false, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: themed("quiet") },
      xaxis: { ...grid, ticklabelstandoff: 4, ...timeTicks(width - MARGIN.l), range: [...range] },
      yaxis: { ...grid, ...yaxis, fixedrange: true, ticklabelstandoff: 6 },
    }, { displayModeBar: false, showTips: false, doubleClick: false, showAxisRangeEntryBoxes: false, typesetMath: false });
  }

  function drawChart(card) {
    const { chart } = card;
    const highest = (wanted) => Math.max(0, ...chart.curves.filter(wanted).map((each) => highestShown(seriesOf(each)).y));
    const used = highest((each) => ["line", "total", "dot"].includes(each.style));
    const aside = highest((each) => each.style === "faint"), limit = highest((each) => each.style === "limit");
    const isFar = chart.unit !== "cores" && limit > used * FAR_LIMIT && !(chart.findings.length && aside > limit * 0.9);
    const showsLimit = (card.showsLimit = !isFar || card.wantsLimit);
    card.toggle.hidden = !isFar;
    card.toggle.textContent = showsLimit ? "Fit to use" : `Show the limit, ${amount(limit, chart.unit)} ↑`;
    const least = { ratio: 0.1, cores: 0.1 }[chart.unit] ?? 1;
    const top = Math.max(used, least, showsLimit ? Math.max(limit, aside) : 0) * 1.07;
    const height = chart.title === "Memory" ? TALL : Math.max(SHORT, Math.min(chart.curves.length, ROWS) * 19 + 8);
    const width = card.frame.clientWidth - MARGIN.l - MARGIN.r;
    const total = chart.curves.find((each) => each.style === "total");
    // What else counts against a far limit, such as a host's other jobs, is far too.
    plot(card, card.traces.filter((trace) => showsLimit || !total || trace.meta !== "faint"), {
      height, shapes: findingShapes(chart.findings),
      annotations: [...flags(chart.findings, width), ...(total ? gapLabels(seriesOf(total), width) : [])],
      yaxis: { ...valueTicks(top, chart.unit, height / 38), range: [0, top] },
    });
  }

  function readChart({ chart, legend, caption, showsLimit }, t, slack) {
    const total = chart.curves.find((each) => each.style === "total");
    const peak = total && highestShown(seriesOf(total)).t;
    caption.textContent = t !== null ? `at ${clock(t, 1)}` : total ? "at the highest sample" : "highest";
    const at = t ?? peak;
    const read = (curve) => (at === undefined || curve.style === "dot"
      ? highestShown(seriesOf(curve)).y : valueAt(seriesOf(curve), at, slack));
    const isAbove = (curve) => !showsLimit && (curve.style === "limit" || (total && curve.style === "faint"));
    const rows = chart.curves.map((curve) => ({ curve, value: read(curve) }));
    if (total) rows.reverse(); // as they are stacked
    else if (rows.length > ROWS) rows.sort((a, b) => (b.value ?? -1) - (a.value ?? -1));
    legend.replaceChildren(...rows.map(({ curve, value }) =>
      entry(curve.style, colourOf(curve, chart), curve.label + (isAbove(curve) ? " ↑" : ""), amount(value, chart.unit))));
  }

  const isLong = (name) => name.length > 11;
  const eventRows = () => view.phases.filter(([name]) => isLong(name)).length + 2 * Math.min(view.deaths.length, DEATHS);

  function drawEvents(card) {
    const names = view.phases.map(([name]) => name), hasDeaths = view.deaths.length > 0;
    const common = { type: "scatter", hoverinfo: "skip" };
    const plotted = view.phases.map(([, spells], lane) => ({
      ...common, meta: "phase", mode: "lines", fill: "toself", fillcolor: PALETTE[lane],
      line: { color: PALETTE[lane], width: 1 }, // so that the briefest is still seen
      x: spells.flatMap(([a, b]) => [a, b, b, a, a, null]),
      y: spells.flatMap(() => [-0.3, -0.3, 0.3, 0.3, -0.3].map((y) => y + lane).concat(null)),
    }));
    plotted.push({
      ...common, meta: "deaths", mode: "markers", marker: { symbol: "x", size: 9, color: themed("bad") },
      x: view.deaths.map((death) => death.t), y: view.deaths.map(() => names.length),
    });
    const lanes = [...names, ...(hasDeaths ? ["deaths"] : [])];
    const short = (name) => plain(isLong(name) ? `${name.slice(0, 5)}…${name.slice(-5)}` : name);
    plot(card, plotted, {
      // As high as its legend can get, so that the charts below never jump.
      height: Math.max(lanes.length, eventRows()) * LANE + MARGIN.t + MARGIN.b,
      shapes: findingShapes([]),
      yaxis: { tickvals: lanes.map((_, n) => n), ticktext: lanes.map(short), range: [lanes.length - 0.5, -0.5], showgrid: false },
    });
  }

  function readEvents({ legend }, t, slack) {
    const [from, to] = t === null ? range : [t - slack, t + slack];
    const phases = view.phases.flatMap(([name, spells], lane) =>
      isLong(name) && spells.some(([a, b]) => a <= to && b >= from) ? [entry("layer", PALETTE[lane], name, "")] : []);
    const deaths = view.deaths.filter((death) => from <= death.t && death.t <= to);
    const listed = deaths.slice(0, DEATHS).map((death) => entry("death", "", death.label, clock(death.t, 1)));
    const more = deaths.length > DEATHS ? [element("li", "quiet", `and ${deaths.length - DEATHS} more; point at them`)] : [];
    legend.replaceChildren(...phases, ...listed, ...more);
  }

  // The page

  function element(tag, className, text, ...children) {
    const made = Object.assign(document.createElement(tag), { className, textContent: text });
    made.append(...children);
    return made;
  }

  function entry(style, color, label, value) {
    const swatch = element("i", style, style === "death" ? "✕" : "");
    swatch.style.color = color;
    const name = Object.assign(element("span", "", label), { title: label });
    return element("li", "", "", swatch, name, element("output", "", value));
  }

  function newCard(title, note, numbers, parts) {
    const card = {
      ...parts, plot: element("div", "plot"), cursor: element("div", "cursor"), legend: element("ul", "legend"),
      caption: element("span", "quiet"), toggle: Object.assign(element("button", ""), { hidden: true }),
    };
    const badges = numbers.map((number) => {
      const badge = element("span", `badge ${data.findings[number - 1].severity}`, number);
      return Object.assign(badge, { title: data.findings[number - 1].label });
    });
    const heading = element("h3", "", title, element("span", "quiet", note), ...badges.slice(0, 8), card.toggle);
    card.frame = element("div", "frame", "", card.plot, card.cursor);
    card.box = element("div", "chart", "", heading, card.caption, card.frame, card.legend);
    card.box.dataset.title = title;
    card.toggle.onclick = () => { card.wantsLimit = !card.wantsLimit; card.draw(card); };
    card.frame.onpointerleave = () => point(null);
    card.frame.onpointermove = ({ clientX }) => {
      const { left, width } = card.frame.getBoundingClientRect();
      const share = (clientX - left - MARGIN.l) / (width - MARGIN.l - MARGIN.r);
      point(share >= 0 && share <= 1 ? share : null);
    };
    return card;
  }

  function point(share) {
    const length = range[1] - range[0], t = share === null ? null : range[0] + share * length;
    const width = (cards[0]?.frame.clientWidth ?? 0) - MARGIN.l - MARGIN.r;
    for (const card of cards) {
      card.cursor.hidden = t === null;
      card.cursor.style.left = `${MARGIN.l + share * width}px`;
      card.read(card, t, (5 * length) / width);
    }
    const time = new Date((data.start_time + t) * 1000).toISOString().replace("T", " ").slice(0, 19);
    document.getElementById("moment").textContent =
      t === null ? "Drag across a chart to zoom, and double-click to go back." : `${clock(t, 1)} · ${time} UTC`;
  }

  function zoom(from, to) {
    const length = Math.min(Math.max(to - from, WHOLE[1] / 1e6, 0.05), WHOLE[1]);
    const start = Math.max(0, Math.min((from + to - length) / 2, WHOLE[1] - length));
    range = [start, start + length];
    for (const id of ["whole", "farther", "earlier", "later"]) {
      document.getElementById(id).disabled = length === WHOLE[1];
    }
    for (const card of cards) card.draw(card);
    point(null);
  }

  function show(chosen) {
    view = chosen;
    document.getElementById("view").selectedIndex = data.views.indexOf(view);
    for (const card of cards) Plotly.purge(card.plot);
    cards = view.charts.map((chart) =>
      newCard(chart.title, chart.note, chart.findings, { chart, traces: traces(chart), draw: drawChart, read: readChart }));
    const events = [view.phases.length && "phases", view.deaths.length && "deaths"].filter(Boolean).join(" and ");
    const title = events.charAt(0).toUpperCase() + events.slice(1);
    if (events) cards.splice(1, 0, newCard(title, "", [], { draw: drawEvents, read: readEvents }));
    document.getElementById("charts").replaceChildren(...cards.map((card) => card.box));
    zoom(...range);
    for (const { plot } of cards) {
      plot.on("plotly_relayout", () => zoom(...plot.layout.xaxis.range));
      plot.on("plotly_doubleclick", () => zoom(...WHOLE));
    }
  }

  function showFinding(number) {
    const { node, start, end } = data.findings[number - 1];
    const own = data.views.find((each) => each.node === node);
    const reach = Math.max((end - start) / 5, Math.min(60, data.seconds / 4));
    range = start === null ? WHOLE : [start - reach, end + reach];
    show(own.charts.some((chart) => chart.findings.includes(number)) ? own : data.views[0]);
    const card = cards.find((each) => each.chart?.findings.includes(number)) ?? cards[0];
    card?.box.scrollIntoView({ block: "center" });
  }

  function setTheme(isDark) {
    document.documentElement.className = isDark ? "dark" : "light";
    show(view);
  }

  const move = (shift, scale) => () => {
    const length = range[1] - range[0], middle = range[0] + length * (0.5 + shift);
    zoom(middle - (length * scale) / 2, middle + (length * scale) / 2);
  };
  const actions = {
    earlier: move(-0.4, 1), later: move(0.4, 1), closer: move(0, 0.5), farther: move(0, 2),
    whole: () => zoom(...WHOLE),
    theme: () => setTheme(document.documentElement.className !== "dark"),
  };
  for (const [id, action] of Object.entries(actions)) document.getElementById(id).onclick = action;
  for (const button of document.querySelectorAll("[data-finding]")) {
    button.onclick = () => showFinding(Number(button.dataset.finding));
  }
  const picker = document.getElementById("view");
  picker.append(...data.views.map((each) => element("option", "", each.node ?? "Compare all nodes")));
  picker.hidden = data.views.length === 1;
  picker.onchange = () => show(data.views[picker.selectedIndex]);
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  setTheme(prefersDark.matches);
  addEventListener("resize", () => zoom(...range));
})();
