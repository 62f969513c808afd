// One camera in `pollex look`: its picture to point at, its traces, and its rests to name.

const LEAST_DRAG_PX = 4; // a shorter one is a click
const TRACES = { left: 64, right: 12, top: 20, row: 70, gap: 16, bottom: 36 };
const MIDDLE = { "text-anchor": "middle" };
const END = { "text-anchor": "end" };

// The picture is drawn in its own pixels, with (0, 0) at the centre of the top left one.
function frameMarks({ scan, rests }, picture, chosen) {
  const [width, height] = picture.size_px;
  const em = Math.max(width, height) / 50;
  const radius = (scan?.radius_px ?? em / 2) + em / 2;
  const labelled = (kind, text, x, top, shape) =>
    svg("g", { class: kind }, shape, svg("text", { x, y: Math.max(top - em / 3, em), ...MIDDLE }, text));
  const ring = (kind, text, [x, y], r) => labelled(kind, text, x, y - r, svg("circle", { cx: x, cy: y, r }));
  const box = (kind, text, [x, y, right, bottom]) =>
    labelled(kind, text, (x + right) / 2, y, svg("rect", { x, y, width: right - x, height: bottom - y }));
  const places = new Map(rests.map((rest) => [rest.place, rest.place_px]));
  return [
    svg("image", { href: picture.address, x: -0.5, y: -0.5, width, height, preserveAspectRatio: "none" }),
    ...ticks(0, width - 1).map((x) => svg("text", { class: "axis", x, y: height + 1.2 * em, ...MIDDLE }, x)),
    ...ticks(0, height - 1).map((y) => svg("text", { class: "axis", x: -em / 2, y: y + em / 3, ...END }, y)),
    ...[...places].map(([place, [x, y]]) => svg("text", { x: x - em / 6, y: y + em / 3 }, `·\u2002${place}`)),
    ...(scan?.reflections_px ?? []).map((spot) => ring("ignored", "", spot, spot[2] + em / 2)),
    ...picture.candidates_px.flatMap((spot, rank) =>
      spot[0] === null ? [] : [ring(rank ? "ignored" : "found", rank ? "also moves" : "marker", spot, radius)]),
    ...(scan?.lamp_px ? [box("found", "lamp", scan.lamp_px)] : []),
    ...Object.entries(chosen).flatMap(([key, value]) => {
      if (key === "marker_at") return value[0] === picture.time_s ? [ring("chosen", key, value.slice(1), em / 2)] : [];
      return (key === "ignore_px" ? value : [value]).map((own) => box("chosen", key, own));
    }),
  ];
}

function configLines(camera, scope, chosen) {
  const settings = Object.entries(chosen).map(([key, value]) => `${key}: ${JSON.stringify(value).replaceAll(",", ", ")}`);
  const keys = [...(scope ? ["overrides", JSON.stringify(scope)] : []), "tracking", camera];
  const lines = keys.map((key, depth) => `${"  ".repeat(depth)}${key}:`);
  return settings.length ? [...lines, ...settings.map((line) => "  ".repeat(keys.length) + line), ""].join("\n") : "";
}

function setUpPicture(root, data) {
  const frame = root.querySelector(".frame");
  const [viewing, pointing] = root.querySelectorAll("form");
  const slider = viewing.elements.picture;
  const [width, height] = data.pictures[0].size_px;
  const em = Math.max(width, height) / 50;
  let chosen = {};
  let start = null;

  function show(pending = chosen) {
    const picture = data.pictures[slider.value];
    frame.replaceChildren(...frameMarks(data, picture, pending));
    frame.classList.toggle("brightened", viewing.elements.brighten.checked);
    viewing.elements.time.value = `${picture.time_s.toFixed(2)} s${picture.lamp > 0.5 ? ", lamp lit" : ""}`;
    pointing.elements.lines.value = configLines(data.camera, pointing.elements.scope.value, pending);
  }

  function pixel(event) {
    const { x, y } = pointIn(frame, event);
    return [[x, width], [y, height]].map(([at, size]) => Math.min(Math.max(Math.round(at), 0), size - 1));
  }

  // What is chosen if the button is let go at `end`.
  function withGesture(end) {
    const sides = [0, 1].map((axis) => Math.abs(end[axis] - start[axis]));
    if (Math.max(...sides) < LEAST_DRAG_PX) return { ...chosen, marker_at: [data.pictures[slider.value].time_s, ...start] };
    if (Math.min(...sides) < LEAST_DRAG_PX) return chosen;
    const box = [Math.min, Math.max].flatMap((side) => [0, 1].map((axis) => side(start[axis], end[axis])));
    const key = pointing.elements.box.value;
    return { ...chosen, [key]: key === "ignore_px" ? [...(chosen[key] ?? data.ignore_px), box] : box };
  }

  frame.setAttribute("viewBox", `${-3.2 * em} ${-em} ${width + 4.6 * em} ${height + 2.6 * em}`);
  frame.style.fontSize = `${em}px`;
  frame.addEventListener("pointerdown", (event) => {
    start = pixel(event);
    frame.setPointerCapture(event.pointerId);
  });
  frame.addEventListener("pointermove", (event) => {
    pointing.elements.pointer.value = `x, y = ${pixel(event).join(", ")}`;
    if (start) show(withGesture(pixel(event)));
  });
  frame.addEventListener("pointerup", (event) => {
    if (start) chosen = withGesture(pixel(event));
    start = null;
    show();
  });
  pointing.elements.undo.addEventListener("click", () => show((chosen = {})));
  pointing.elements.lines.addEventListener("focus", (event) => event.target.select());
  for (const form of [viewing, pointing]) form.addEventListener("input", () => show());
  const levels = data.pictures.map((picture) => picture.lamp ?? 0);
  slider.value = Math.max(...levels) > 0.5 ? levels.indexOf(Math.max(...levels)) : levels.length >> 1;
  show();
}

function traceRow(scan, key, title, top, x, [low, high]) {
  const y = (value) => (top + (TRACES.row * (high - value)) / (high - low)).toFixed(1);
  const steps = scan[key].map((value, n) => {
    const follows = n && scan[key][n - 1] !== null && scan.time_s[n] - scan.time_s[n - 1] < 1.5 * scan.period_s;
    return value === null ? "" : `${follows ? "L" : "M"}${x(scan.time_s[n]).toFixed(1)} ${y(value)}`;
  });
  return [
    svg("path", { class: "trace", d: steps.join("") }),
    ...[low, high].map((value) => svg("text", { x: TRACES.left - 6, y: Number(y(value)) + 4, ...END }, value)),
    svg("text", { transform: `translate(14 ${top + TRACES.row / 2}) rotate(-90)`, ...MIDDLE }, title),
  ];
}

function range(values) {
  const known = values.filter((value) => value !== null).sort((a, b) => a - b);
  return known.length ? [Math.floor(known[0]) - 1, Math.ceil(known.at(-1)) + 1] : [0, 1];
}

function drawTraces(root, { scan, rests, flash_s, trigger_s }) {
  const plot = root.querySelector(".traces");
  const last = scan.time_s.at(-1) + scan.period_s;
  const screens = Math.max(last / (root.querySelector(".zoom").value || last), 1);
  const width = screens * plot.parentElement.clientWidth;
  const x = (seconds) => TRACES.left + (seconds / last) * (width - TRACES.left - TRACES.right);
  const top = (row) => TRACES.top + row * (TRACES.row + TRACES.gap);
  const bottom = top(3) - TRACES.gap;
  filled(plot, { width, height: bottom + TRACES.bottom }, []).replaceChildren(
    ...rests.flatMap(({ span_s: [from, to], place }) => [
      svg("rect", { class: "rest", x: x(from), y: top(1), width: x(to) - x(from), height: bottom - top(1) }),
      svg("text", { x: x((from + to) / 2), y: top(1) - 3, ...MIDDLE }, x(to) - x(from) > 7 ? place : ""),
    ]),
    ...flash_s.map((s) => svg("path", { class: `flash ${trigger_s.includes(s) ? "matched" : ""}`, d: `M${x(s)} 14l-4 -8h8z` })),
    ...traceRow(scan, "lamp", "Lamp", top(0), x, [0, 1]),
    ...traceRow(scan, "x_px", "x (px)", top(1), x, range(scan.x_px)),
    ...traceRow(scan, "y_px", "y (px)", top(2), x, range(scan.y_px).reverse()),
    ...ticks(0, last, 10 * screens).map((s) => svg("text", { x: x(s), y: bottom + 16, ...MIDDLE }, s)),
    svg("text", { x: TRACES.left, y: bottom + 32 }, "Time in this video (s)"),
  );
}

function setUpLabels(form, rests) {
  const names = [...form.querySelectorAll("td input")];
  const rows = () => rests.flatMap((rest, n) => (names[n].value.trim() ? [[...rest.label_s, csvCell(names[n].value)].join()] : []));
  form.addEventListener("input", ({ target }) => {
    rests.forEach((rest, n) => String(rest.place) === target.dataset.place && (names[n].value = target.value));
    form.elements.download.disabled = !rows().length;
  });
  form.elements.download.addEventListener("click", () =>
    downloadCsv("labels.csv", ["start_s,end_s,position", ...rows(), ""].join("\n")));
}

for (const root of document.querySelectorAll(".look")) {
  const data = JSON.parse(root.querySelector("script").textContent);
  setUpPicture(root, data);
  if (data.scan) {
    new ResizeObserver(() => drawTraces(root, data)).observe(root);
    root.querySelector(".zoom").addEventListener("input", () => drawTraces(root, data));
  }
  if (data.gives_labels && data.rests.length) setUpLabels(root.querySelector(".rests form"), data.rests);
}
document.addEventListener("submit", (event) => event.preventDefault());
