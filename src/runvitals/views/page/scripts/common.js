// What all the scripts share. They draw what charts.py describes, and render.py joins them. Text from
// the recording goes in only as textContent, or through plain() where Plotly would take it for markup.

const data = JSON.parse(document.getElementById("data").textContent);
const PALETTE = ["#4c7fe0", "#f08c3a", "#2fae8f", "#a873e0", "#e0b72f", "#3cb4d8", "#e0709f",
  "#86b83f", "#b08968", "#7484b8", "#d96a4f", "#5c9e6e"];
const MARGIN = { l: 76, r: 14, b: 24, t: 8 };
const WHOLE = [0, data.seconds * 1.015];
const BY_STEP = Number.isFinite(data.first_step); // the times are then steps since that one

let view = data.views[0], range = WHOLE, cards = [];

const byId = (id) => document.getElementById(id);
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const plotWidth = (card) => card.frame.clientWidth - MARGIN.l - MARGIN.r;
const pixelOf = (t, width) => ((t - range[0]) / (range[1] - range[0])) * width;
const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

function element(tag, className, text, ...children) {
  const made = Object.assign(document.createElement(tag), { className, textContent: text });
  made.append(...children);
  return made;
}
