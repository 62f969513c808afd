// One trial: its speed trace, and each camera's pictures before and after the move.

const PLOT = { left: 48, right: 470, top: 34, bottom: 290 };
const LEAST_TOP_SPEED = 20; // in mm/s or px/s; or a resting thumb's noise would look like moves

function speedScales({ speed, window_s }) {
  const first = window_s[0];
  const last = Math.max(window_s[1], speed.values.length && speed.start_s + speed.step_s * speed.values.length);
  const top = 1.05 * Math.max(LEAST_TOP_SPEED, ...speed.values);
  const perSecond = (PLOT.right - PLOT.left) / (last - first);
  return {
    first,
    last,
    top,
    x: (seconds) => PLOT.left + (seconds - first) * perSecond,
    y: (value) => PLOT.bottom - (value / top) * (PLOT.bottom - PLOT.top),
    seconds: (x) => first + (x - PLOT.left) / perSecond,
  };
}

function speedAxes({ first, last, top, x, y }) {
  const middle = { "text-anchor": "middle" };
  return [
    svg("path", { class: "axis", d: `M${PLOT.left} ${PLOT.top}V${PLOT.bottom}H${PLOT.right}` }),
    ...ticks(first, last).flatMap((s) => [
      svg("path", { class: "axis", d: `M${x(s)} ${PLOT.bottom}v4` }),
      svg("text", { x: x(s), y: PLOT.bottom + 17, ...middle }, s),
    ]),
    ...ticks(0, top).map((v) => svg("text", { x: PLOT.left - 6, y: y(v) + 4, "text-anchor": "end" }, v)),
    svg("text", { x: (PLOT.left + PLOT.right) / 2, y: 326, ...middle }, "Time on the first camera's clock (s)"),
    svg("text", { transform: "translate(12 162) rotate(-90)", ...middle }, `Speed (${unit}/s)`),
  ];
}

// Fields in which no camera saw the marker are shaded, and what was interpolated there is dashed.
function speedTrace({ start_s, step_s, values, unseen }, { x, y }) {
  const at = (field) => x(start_s + field * step_s);
  const lines = { measured: "", interpolated: "" };
  let last = null;
  values.forEach((value, field) => {
    const known = value !== null && (values[field - 1] ?? null) !== null;
    const kind = known && (unseen.includes(field) || unseen.includes(field - 1) ? "interpolated" : "measured");
    if (kind) lines[kind] += `${kind === last ? "" : `M${at(field - 1)} ${y(values[field - 1])}`}L${at(field)} ${y(value)}`;
    last = kind;
  });
  const gaps = unseen.map((field) => `M${at(field - 0.5)} ${PLOT.top}H${at(field + 0.5)}V${PLOT.bottom}H${at(field - 0.5)}Z`);
  const key = `grey: marker unseen${lines.interpolated && "; dashed: interpolated"}`;
  return [
    svg("path", { class: "gap", d: gaps.join("") }),
    ...Object.entries(lines).map(([kind, d]) => svg("path", { class: `trace ${kind}`, d })),
    svg("text", { x: PLOT.right, y: PLOT.top + 12, "text-anchor": "end" }, unseen.length ? key : ""),
  ];
}

// The EMG's RMS in each field, as an area behind the speed, scaled to its own peak.
function emgTrace({ emg_uv, speed }, { x }) {
  const peak = Math.max(0, ...emg_uv);
  if (!peak) return [];
  const height = 0.6 * (PLOT.bottom - PLOT.top);
  const points = emg_uv.map((value, field) => `${x(speed.start_s + field * speed.step_s)} ${PLOT.bottom - (height * value) / peak}`);
  const last = x(speed.start_s + (emg_uv.length - 1) * speed.step_s);
  return [
    svg("path", { class: "emg", d: `M${x(speed.start_s)} ${PLOT.bottom}L${points.join("L")}L${last} ${PLOT.bottom}Z` }),
    svg("text", { x: PLOT.right, y: PLOT.top + 27, "text-anchor": "end" }, `orange: EMG, up to ${peak} µV RMS`),
  ];
}

function speedEvents(trial, { x }) {
  const marked = trial.marks.onset !== marksInForce(trial).onset && trial.marks.onset && !problemOf(trial);
  const events = [
    ["pulse", trial.pulse_s, PLOT.top - 22, "middle"],
    ["onset", trial.onset_s, PLOT.top - 7, "end"],
    ["offset", trial.offset_s, PLOT.top - 7, "start"],
    ["EMG", trial.emg_onset_s ?? null, PLOT.top + 40, "end"],
    ["new onset", marked ? Number(trial.marks.onset) : null, PLOT.top + 14, "end"],
  ];
  return events
    .filter(([, seconds]) => seconds !== null)
    .flatMap(([name, seconds, y, anchor]) => [
      svg("path", { class: `event ${name}`, d: `M${x(seconds)} ${y + 3}V${PLOT.bottom}` }),
      svg("text", { x: x(seconds), y, "text-anchor": anchor }, name),
    ]);
}

function speedPlot(trial) {
  const scales = speedScales(trial);
  return [...emgTrace(trial, scales), ...speedTrace(trial.speed, scales), ...speedAxes(scales), ...speedEvents(trial, scales)];
}

function closeUp(view, name, positions) {
  if (!view) return html("figure", {}, html("div", { class: "video none" }, "no picture"), html("figcaption", {}, name));
  const classes = view.positions.flatMap(([x, y], index) => x === null ? [] : [
    svg("circle", { cx: x, cy: y, r: 8, style: `stroke: ${positions[index].colour}` }),
    svg("text", { x, y: y - 10, style: `fill: ${positions[index].colour}` }, positions[index].name),
  ]);
  const [x, y] = view.marker;
  const cross = `M${x - 7} ${y}h3m8 0h3M${x} ${y - 7}v3m0 8v3`;
  const picture = svg(
    "svg",
    { class: "video", viewBox: `0 0 ${view.width} 100`, role: "img", "aria-label": name },
    svg("image", { href: view.picture, width: view.width, height: 100, preserveAspectRatio: "none" }),
    ...classes,
    ...(x === null ? [] : [svg("path", { d: cross })]),
  );
  const note = x === null ? ", no marker" : "";
  return html("figure", {}, picture, html("figcaption", {}, `${name}: ${view.time_s.toFixed(2)} s${note}`));
}

function closeUps(trial, positions) {
  const names = trial.cameras.flatMap((camera) => [`${camera}, before`, `${camera}, after`]);
  return trial.views.map((view, index) => closeUp(view, names[index], positions));
}
