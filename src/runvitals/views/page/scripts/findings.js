// Marks findings on the time axis.

const FLAG = 19, CHARACTER = 7.2;

const toneOf = (finding) => themed(finding.severity === "problem" ? "bad" : "note");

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
  const rows = [];
  const visible = findingsShown().filter((each) =>
    own.includes(each.number) && each.start !== null && each.end >= range[0] && each.start <= range[1]);
  return visible.slice(0, 6).map((finding) => {
    const text = `${finding.number} · ${finding.label}`, length = text.length * CHARACTER + 12;
    const x = Math.max(finding.start, range[0]), isFlipped = pixelOf(x, width) + length > width;
    const from = pixelOf(x, width) - length * isFlipped, to = from + length;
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
