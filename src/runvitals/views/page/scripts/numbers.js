// Numbers and ticks as people read them.

const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const TIME_STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900,
  1800, 3600, 7200, 10800, 21600, 43200, 86400];

const trimmed = (number, digits) => String(Number(number.toFixed(digits)));
const powerOf = (bytes) => Math.min(5, Math.floor(Math.log2(Math.max(1, Math.abs(bytes))) / 10));

function amount(value, unit, isTick) {
  if (value === null) return "–";
  if (unit === "ratio") return `${trimmed(value * 100, 1)}%`;
  if (unit === "cores") return `${trimmed(value, 2)} ${trimmed(value, 2) === "1" ? "core" : "cores"}`;
  if (unit === "seconds") return value < 1 ? `${Number((value * 1000).toPrecision(3))} ms` : `${trimmed(value, 2)} s`;
  if (!unit.startsWith("bytes")) return trimmed(value, 0) + ({ watts: " W", celsius: " °C" }[unit] ?? "");
  const power = powerOf(value), scaled = value / 1024 ** power;
  const number = isTick ? trimmed(scaled, 2) : scaled.toFixed(power && scaled < 99.95 ? 1 : 0);
  return `${number} ${SIZES[power]}${unit.slice("bytes".length)}`;
}

function clock(seconds, digits) {
  if (BY_STEP) return `step ${Math.round(data.first_step + seconds)}`;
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
  const least = (range[1] - range[0]) / Math.max(data.seconds < 3600 ? 4 : 2.5, width / 95);
  if (BY_STEP) {
    const apart = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(Math.max(1, least)))).find((each) => each >= least * 0.8);
    const steps = multiples(apart, ...range.map((t) => t + data.first_step));
    return { tickvals: steps.map((step) => step - data.first_step), ticktext: steps.map(String) };
  }
  const step = TIME_STEPS.find((each) => each >= least) ?? Math.ceil(least / 86400) * 86400;
  const tickvals = multiples(step, ...range);
  return { tickvals, ticktext: tickvals.map((t) => clock(t, step < 0.1 ? 2 : step < 1 ? 1 : 0)) };
}

function valueTicks(bottom, top, unit, count) {
  const least = (top - bottom) / count;
  const isBytes = unit.startsWith("bytes");
  const base = isBytes ? 2 ** Math.floor(Math.log2(least)) : 10 ** Math.floor(Math.log10(least));
  const step = (isBytes ? [1, 2] : [1, 2, 5, 10]).map((n) => n * base).find((each) => each >= least);
  const apart = Math.max(step, { cores: 0.01, ratio: 0.01, seconds: 0 }[unit] ?? 1);
  const tickvals = [bottom, ...multiples(apart, bottom + least / 2, top)];
  return { tickvals, ticktext: tickvals.map((value) => amount(value, unit, true)) };
}
