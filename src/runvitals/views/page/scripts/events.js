// The chart of phases and deaths. Each lane has its name above it, as text that can wrap.

const BAR = 9, DEATHS_APART = 30, DEATHS_LISTED = 2;

// Deaths that would overprint share a mark, at the first of them.
function deathGroups(width) {
  const groups = [];
  for (const { t } of view.deaths.filter(({ t }) => range[0] <= t && t <= range[1])) {
    const last = groups.at(-1);
    if (last && pixelOf(t, width) - pixelOf(last.t, width) < DEATHS_APART) last.count++;
    else groups.push({ t, count: 1 });
  }
  return groups;
}

function drawEvents(card) {
  const names = [...view.phases.map(([name]) => name), ...(view.deaths.length ? ["deaths"] : [])];
  card.lanes.replaceChildren(...names.map((name) => element("div", "", name)));
  const middles = [...card.lanes.children].map((lane) => lane.offsetTop + lane.offsetHeight - BAR);
  const color = themed("quiet"), bad = themed("bad"), height = card.lanes.offsetHeight + BAR / 2;
  const plotted = view.phases.map(([, spells], lane) => ({
    meta: "phase", mode: "lines", fill: "toself", fillcolor: color,
    line: { color, width: 1 }, // so that the briefest is still seen
    x: spells.flatMap(([a, b]) => [a, b, b, a, a, null]),
    y: spells.flatMap(() => [-1, -1, 1, 1, -1].map((side) => middles[lane] + (side * BAR) / 2).concat(null)),
  }));
  const groups = deathGroups(plotWidth(card));
  plotted.push({
    meta: "deaths", mode: "markers+text", marker: { symbol: "x", size: 9, color: bad }, cliponaxis: false,
    x: groups.map(({ t }) => t), y: groups.map(() => middles.at(-1)), textfont: { color: bad },
    text: groups.map(({ count }) => (count > 1 ? String(count) : "")), textposition: "top left",
  });
  plot(card, plotted, {
    height: height + MARGIN.t + MARGIN.b, shapes: findingShapes([]),
    yaxis: { visible: false, range: [height, 0] },
  });
}

function readEvents(card, t, slack) {
  const isOpen = ([, spells]) => t !== null && spells.some(([a, b]) => a === t || (a < t && t < b));
  view.phases.forEach((phase, lane) => card.lanes.children[lane].classList.toggle("open", isOpen(phase)));
  const marks = deathGroups(plotWidth(card)), [from, to] = t === null ? range : [t - slack, t + slack];
  const shown = view.deaths.filter((death) => range[0] <= death.t && death.t <= range[1]);
  const deaths = marks.flatMap((mark) => {
    const own = shown.splice(0, mark.count);
    return from <= own.at(-1).t && mark.t <= to ? own : [];
  });
  const rows = deaths.slice(0, DEATHS_LISTED).map(({ label, node, step, when }) => ({
    style: "death", label, value: when,
    note: [view.node === null && `on ${data.names[node]}`, step !== null && `at step ${step}`].filter(Boolean).join(", "),
  }));
  const more = deaths.length - rows.length;
  return [
    ...view.phases.filter(isOpen).map(([label]) => ({ label, value: "", isOnlySpoken: true })),
    ...rows,
    ...(more ? [{ style: "none", label: "", note: `and ${more} more, under Deaths below`, value: "" }] : []),
  ];
}

const eventTimes = () => [...view.phases.flatMap(([, spells]) => spells.flat()), ...view.deaths.map(({ t }) => t)];
