// The paths and classes in an orthographic view that the reader can rotate.

const space = JSON.parse(document.querySelector("#space-data").textContent);
const canvas = document.querySelector("#space canvas");
const pen = canvas.getContext("2d");
const RADIANS_PER_PIXEL = 0.01;
const AXIS_MM = 5;
const KEY_STEPS = { ArrowLeft: [-10, 0], ArrowRight: [10, 0], ArrowUp: [0, -10], ArrowDown: [0, 10] };

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const centred = (point) => point.map((mm, axis) => mm - space.middle[axis]);
const mix = (a, b, angle) => a.map((_, i) => a[i] * Math.cos(angle) + b[i] * Math.sin(angle));

const trace = (matrix) => matrix[0][0] + matrix[1][1] + matrix[2][2];
const reach = (each) => Math.hypot(...centred(each.centre_mm)) + Math.sqrt(trace(each.covariance_mm2));
const reachMm = 1.15 * Math.max(...space.classes.map(reach));

let view = space.cameras[0]; // rows: to the right, down, and away from the reader
let pixelsPerMm = 1;

function onScreen(point) {
  return view.slice(0, 2).map((axis) => pixelsPerMm * dot(axis, centred(point)));
}

function drawPath({ colour, points }) {
  pen.beginPath();
  let down = false;
  for (const point of points) {
    const known = point[0] !== null;
    if (known) pen[down ? "lineTo" : "moveTo"](...onScreen(point));
    down = known;
  }
  pen.strokeStyle = colour;
  pen.stroke();
}

function drawRest({ colour, point }) {
  pen.beginPath();
  pen.arc(...onScreen(point), 2.5, 0, 2 * Math.PI);
  pen.fillStyle = colour;
  pen.fill();
}

// An ellipsoid's outline is the ellipse of its covariance in the plane of the screen.
function drawClass({ name, colour, centre_mm, covariance_mm2 }) {
  const between = (a, b) => dot(a, covariance_mm2.map((row) => dot(row, b)));
  const [xx, xy, yy] = [between(view[0], view[0]), between(view[0], view[1]), between(view[1], view[1])];
  const spread = Math.hypot((xx - yy) / 2, xy);
  const radius = (variance) => space.sd * pixelsPerMm * Math.sqrt(Math.max(variance, 0));
  const [x, y] = onScreen(centre_mm);
  pen.beginPath();
  const mean = (xx + yy) / 2;
  pen.ellipse(x, y, radius(mean + spread), radius(mean - spread), Math.atan2(2 * xy, xx - yy) / 2, 0, 2 * Math.PI);
  pen.fillStyle = `${colour}26`;
  pen.strokeStyle = colour;
  pen.fill();
  pen.stroke();
  write(name, x, y - radius(yy) - 10, "600 14px");
}

function write(text, x, y, font) {
  Object.assign(pen, { font: `${font} system-ui, sans-serif`, textAlign: "center", textBaseline: "middle" });
  pen.fillStyle = "#222";
  pen.fillText(text, x, y);
}

function drawAxes(width, height) {
  const length = AXIS_MM * pixelsPerMm;
  const [x, y] = [length + 30 - width / 2, height / 2 - length - 36];
  pen.strokeStyle = "#777";
  [..."xyz"].forEach((name, axis) => {
    const [right, down] = [view[0][axis], view[1][axis]];
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(x + length * right, y + length * down);
    pen.stroke();
    write(name, x + (length + 10) * right, y + (length + 10) * down, "12px");
  });
  write(`axes: ${AXIS_MM} mm`, x, height / 2 - 12, "12px");
}

function draw() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(width / 2, height / 2);
  pixelsPerMm = Math.min(width, height) / 2 / reachMm;
  pen.globalAlpha = Math.min(0.6, 4 / Math.sqrt(space.paths.length + 1));
  space.paths.forEach(drawPath);
  pen.globalAlpha = 1;
  space.rests.forEach(drawRest);
  space.classes.forEach(drawClass);
  drawAxes(width, height);
}

function rotate(rightPx, downPx) {
  const [yaw, pitch] = [rightPx * RADIANS_PER_PIXEL, downPx * RADIANS_PER_PIXEL];
  const [right, away] = [mix(view[0], view[2], -yaw), mix(view[2], view[0], yaw)];
  view = [right, mix(view[1], away, -pitch), mix(away, view[1], pitch)];
  draw();
}

canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
canvas.addEventListener("pointermove", (event) => {
  if (canvas.hasPointerCapture(event.pointerId)) rotate(event.movementX, event.movementY);
});
canvas.addEventListener("keydown", (event) => {
  if (!(event.key in KEY_STEPS)) return;
  event.preventDefault();
  rotate(...KEY_STEPS[event.key]);
});
for (const button of document.querySelectorAll("#space button")) {
  button.addEventListener("click", () => {
    view = space.cameras[button.dataset.camera];
    draw();
  });
}
new ResizeObserver(draw).observe(canvas);
