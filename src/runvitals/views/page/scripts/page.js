// Builds the cards of a view, and connects the page's controls.

function newCard(title, note, numbers, parts) {
  const hidden = (tag, className) => Object.assign(element(tag, className), { hidden: true });
  const card = {
    ...parts, plot: element("div", "plot"), lanes: element("div", "lanes"), cursor: hidden("div", "cursor"),
    selection: hidden("div", "selection"), legend: element("ul", "legend"), caption: element("span", "quiet"),
    toggle: hidden("button", ""),
  };
  const badges = numbers.map((number) => {
    const badge = element("span", `badge ${data.findings[number - 1].severity}`, number);
    return Object.assign(badge, { title: data.findings[number - 1].label });
  });
  const heading = element("h3", "", title, element("span", "quiet", note), ...badges.slice(0, 8), card.toggle);
  card.frame = Object.assign(element("div", "frame", "", card.plot, card.lanes, card.selection, card.cursor), {
    tabIndex: 0, role: "slider", ariaLabel: `${title}, time cursor`, ariaValueMin: 0, ariaValueMax: WHOLE[1],
  });
  Object.assign(card.lanes.style, { top: `${MARGIN.t}px`, left: `${MARGIN.l}px`, right: `${MARGIN.r}px` });
  card.box = element("div", "chart", "", heading, card.caption, card.frame, card.legend);
  card.box.dataset.title = title;
  card.toggle.onclick = () => { card.wantsLimit = !card.wantsLimit; zoom(...range); };
  followPointer(card);
  followKeys(card);
  return card;
}

function chartCard(chart) {
  const own = chart.curves.filter((curve) => !["limit", "faint"].includes(curve.style));
  const times = () => (own.length ? own : chart.curves).map(seriesOf).flatMap(({ t, y }) => t.filter((_, n) => y[n] !== null));
  return newCard(chart.title, chart.note, chart.findings, { chart, times, traces: traces(chart), draw: drawChart, read: readChart });
}

function show(chosen) {
  view = chosen;
  byId("view").selectedIndex = data.views.indexOf(view);
  for (const card of cards) Plotly.purge(card.plot);
  cards = view.charts.map(chartCard);
  const events = [view.phases.length && "phases", view.deaths.length && "deaths"].filter(Boolean).join(" and ");
  const title = events.charAt(0).toUpperCase() + events.slice(1);
  if (events) cards.splice(1, 0, newCard(title, "", [], { times: eventTimes, draw: drawEvents, read: readEvents }));
  byId("charts").replaceChildren(...cards.map((card) => card.box));
  zoom(...range);
}

function showFinding(number) {
  const { node, start, end } = data.findings[number - 1];
  const own = data.views.find((each) => each.node === node);
  const reach = Math.max((end - start) / 5, Math.min(60, data.seconds / 4));
  range = start === null ? WHOLE : [start - reach, end + reach];
  show(own.charts.some((chart) => chart.findings.includes(number)) ? own : data.views[0]);
  const card = cards.find((each) => each.chart?.findings.includes(number)) ?? cards[0];
  card?.box.scrollIntoView({ block: "center" });
  card?.frame.focus({ preventScroll: true });
  point(null);
}

function setTheme(isDark) {
  document.documentElement.className = isDark ? "dark" : "light";
  show(view);
}

const actions = {
  earlier: () => move(-0.4, 1), later: () => move(0.4, 1), closer: () => move(0, 0.5), farther: () => move(0, 2),
  whole: () => zoom(...WHOLE),
  theme: () => setTheme(document.documentElement.className !== "dark"),
};
for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
for (const button of document.querySelectorAll("[data-finding]")) {
  button.onclick = () => showFinding(Number(button.dataset.finding));
}
const picker = byId("view");
picker.append(...data.views.map((each) => element("option", "", each.node === null ? "Compare all nodes" : data.names?.[each.node] ?? each.node)));
picker.hidden = data.views.length === 1;
picker.onchange = () => show(data.views[picker.selectedIndex]);
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
setTheme(prefersDark.matches);
// A phone changes its height as it scrolls, which needs no drawing.
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) zoom(...range);
  drawnWidth = innerWidth;
});
