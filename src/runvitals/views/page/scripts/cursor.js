// The time cursor and the zoom, by mouse, finger and keyboard.

const HINT = matchMedia("(hover: none)").matches
  ? "Touch a chart to read it."
  : "Drag across a chart to zoom, and double-click to go back. Or Tab to one, and use ← → + −.";
const LEAST_DRAG = 6;

let cursor = null; // its time

function point(t) {
  cursor = t;
  for (const card of cards) {
    const width = plotWidth(card), rows = card.read(card, t, (5 * (range[1] - range[0])) / width);
    card.cursor.hidden = t === null;
    card.cursor.style.left = `${MARGIN.l + pixelOf(t, width)}px`;
    card.legend.replaceChildren(...rows.filter((row) => !row.isOnlySpoken).map(entry));
    const spoken = rows.filter((row) => row.label).map(({ label, note, value }) =>
      [label, note, value.replace("≈", "about").replace("–", "not measured")].filter(Boolean).join(" "));
    Object.assign(card.frame, {
      ariaValueNow: t ?? range[0],
      ariaValueText: `${t === null ? card.caption.textContent || "all" : clock(t, 1)}: ${spoken.join(", ")}`,
    });
  }
  // A legend never shrinks, or the charts would move under the pointer.
  const heights = cards.map((card) => card.legend.offsetHeight);
  cards.forEach((card, n) => { card.legend.style.minHeight = `${heights[n]}px`; });
  const time = new Date((data.start_time + t) * 1000).toISOString().replace("T", " ").slice(0, 19);
  byId("moment").textContent = t === null ? HINT : clock(t, 1) + (data.start_time === null ? "" : ` · ${time} UTC`);
}

function zoom(from, to) {
  const length = Math.max(to - from, WHOLE[1] / 1e6, 0.05), isWhole = length >= WHOLE[1];
  const start = clamp((from + to - length) / 2, 0, WHOLE[1] - length);
  range = isWhole ? WHOLE : [start, start + length];
  for (const id of ["whole", "farther", "earlier", "later"]) byId(id).disabled = isWhole;
  for (const card of cards) {
    card.legend.style.minHeight = "";
    card.draw(card);
  }
  point(cursor !== null && range[0] <= cursor && cursor <= range[1] ? cursor : null);
}

// `shift` is a share of what is in view. The scale changes around the cursor.
function move(shift, scale) {
  const length = range[1] - range[0], fixed = cursor ?? range[0] + length / 2;
  zoom(...range.map((t) => fixed + (t - fixed) * scale + shift * length));
}

function followPointer(card) {
  const { frame, selection } = card;
  const timeOf = ({ clientX }) =>
    range[0] + ((clientX - frame.getBoundingClientRect().left - MARGIN.l) / plotWidth(card)) * (range[1] - range[0]);
  let anchor = null; // where a drag of the mouse began
  const dragged = (event) => {
    const ends = anchor === null ? [] : [anchor, clamp(timeOf(event), ...range)].sort((a, b) => a - b);
    const [left, right] = ends.map((t) => pixelOf(t, plotWidth(card)));
    selection.hidden = !(right - left >= LEAST_DRAG);
    Object.assign(selection.style, { left: `${MARGIN.l + left}px`, width: `${right - left}px` });
    return selection.hidden ? null : ends;
  };
  frame.onpointermove = (event) => {
    const t = timeOf(event);
    dragged(event);
    point(range[0] <= t && t <= range[1] ? t : null);
  };
  frame.onpointerdown = (event) => {
    if (event.pointerType === "mouse" && event.button === 0) {
      anchor = clamp(timeOf(event), ...range);
      frame.setPointerCapture(event.pointerId);
    }
    frame.onpointermove(event);
  };
  frame.onpointerup = frame.onpointercancel = (event) => {
    const ends = event.type === "pointerup" && dragged(event);
    anchor = null;
    selection.hidden = true;
    if (ends) zoom(...ends);
  };
  frame.onpointerleave = ({ pointerType }) => { if (pointerType === "mouse") point(null); };
  frame.ondblclick = () => zoom(...WHOLE);
}

function followKeys(card) {
  let sorted;
  const times = () => (sorted ??= Float64Array.from(card.times()).sort());
  const goTo = (index) => {
    const t = times()[clamp(index, 0, times().length - 1)], reach = (range[1] - range[0]) / 2;
    if (t < range[0] || t > range[1]) zoom(t - reach, t + reach);
    point(t);
  };
  // To the nearest sample that is at least this share of the view away.
  const stride = (share) => {
    const t = (cursor ?? range[0]) + share * (range[1] - range[0]);
    goTo(indexAfter(times(), t) - (share < 0));
  };
  card.frame.onfocus = () => { if (cursor === null) goTo(indexAfter(times(), range[0])); };
  card.frame.onkeydown = (event) => {
    const share = event.shiftKey ? 0.1 : 0.005;
    const action = {
      ArrowLeft: () => stride(-share), ArrowRight: () => stride(share), Home: () => goTo(0), End: () => goTo(Infinity),
      "+": () => move(0, 0.5), "=": () => move(0, 0.5), "-": () => move(0, 2), Escape: () => point(null),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}
