// One trial: its speed trace, and both cameras' pictures before and after the move.

const PLOT = { left: 48, right: 470, top: 34, bottom: 290 };
const LEAST_TOP_SPEED_MM_S = 20; // or a resting thumb's noise would look like moves
const VIEW_NAMES = ["Camera 1, before", "Camera 1, after", "Camera 2, before", "Camera 2, after"];

function speedScales({ speed, window_s }) {
  const first = window_s[0];
  const last = Math.max(window_s[1], speed.mm_s.length && speed.start_s + speed.step_s * speed.mm_s.length);
  const top = 1.05 * Math.max(LEAST_TOP_SPEED_MM_S, ...speed.mm_s);
  const perSecond = (PLOT.right - PLOT.left) / (last - first);
  return {
    first,
    last,
    top,
    x: (seconds) => PLOT.left + (seconds - first) * perSecond,
    y: (mmPerSecond) => PLOT.bottom - (mmPerSecond / top) * (PLOT.bottom - PLOT.top),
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
    svg("text", { x: (PLOT.left + PLOT.right) / 2, y: 326, ...middle }, "Time on camera 1's clock (s)"),
    svg("text", { transform: "translate(12 162) rotate(-90)", ...middle }, "Speed (mm/s)"),
  ];
}

function speedTrace({ start_s, step_s, mm_s }, { x, y }) {
  const gaps = [];
  const steps = mm_s.map((speed, field) => {
    const at = x(start_s + field * step_s);
    if (speed !== null) return `${(mm_s[field - 1] ?? null) === null ? "M" : "L"}${at} ${y(speed)}`;
    const half = (x(step_s) - x(0)) / 2;
    gaps.push(`M${at - half} ${PLOT.top}H${at + half}V${PLOT.bottom}H${at - half}Z`);
    return "";
  });
  return [svg("path", { class: "gap", d: gaps.join("") }), svg("path", { class: "trace", d: steps.join("") })];
}

function speedEvents(trial, { x }) {
  const marked = trial.marks.onset !== marksInForce(trial).onset && trial.marks.onset && !problemOf(trial);
  const events = [
    ["pulse", trial.pulse_s, PLOT.top - 22, "middle"],
    ["onset", trial.onset_s, PLOT.top - 7, "end"],
    ["offset", trial.offset_s, PLOT.top - 7, "start"],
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
  return [...speedTrace(trial.speed, scales), ...speedAxes(scales), ...speedEvents(trial, scales)];
}

function closeUp(view, name, positions) {
  if (!view) return html("figure", {}, html("div", { class: "video none" }, "no picture"), html("figcaption", {}, name));
  const classes = view.positions.flatMap(([x, y], index) => [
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
  return trial.views.map((view, index) => closeUp(view, VIEW_NAMES[index], positions));
}
