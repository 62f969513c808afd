// The table of trials, and what ties it to the chosen trial and to the downloads.

const { subject, unit, runs, positions, trials } = JSON.parse(document.querySelector("#browser-data").textContent);
const [filters, marks, list, detail, plot, views, downloads, review] = [
  "filters", "marks", "trial-list", "trial", "trial-speed", "trial-views", "downloads", "review",
].map((id) => document.getElementById(id));

// Trials that are not ok, then those that the user has excluded, then the least confident.
const doubt = (trial) => ({ ok: 2 + (trial.confidence ?? 1), excluded: 1 })[trial.status] ?? 0;
const number = (title, key, decimals) => ({ title, value: (trial) => trial[key], decimals });
const COLUMNS = [
  { title: "Run", value: (trial) => trial.run, rank: (trial) => runs.indexOf(trial.run) },
  number("Trial", "trial", 0),
  { title: "Status", value: (trial) => trial.status, rank: doubt },
  { title: "Move", value: (trial) => trial.move },
  number("Confidence", "confidence", 2),
  number("Pulse (s)", "pulse_s", 2),
  number("Reaction (s)", "reaction_s", 3),
  number("Duration (s)", "duration_s", 3),
  ...(unit === "mm" ? [number("Amplitude (mm)", "amplitude_mm", 1), number("Peak (mm/s)", "peak_speed_mm_s", 0)] : []),
  { title: "Correction", value: describeMarks },
];

const ofRun = (run) => trials.filter((trial) => trial.run === run);
const find = (run, number) => ofRun(run).find((trial) => trial.trial === Number(number));
const isUnsaved = (run) => ofRun(run).some(isPending) && downloaded[run] !== correctionsCsv(ofRun(run));
const rows = new Map();
let order = { column: COLUMNS[2], sign: 1 };
let shown = [];
let chosen = null;
let downloaded = recallMarks(trials);
let isKept = true;

function describeMarks(trial) {
  const actions = actionsOf(trial).join("+");
  const text = actions && trial.marks.reason ? `${actions}: ${trial.marks.reason}` : actions;
  return (isPending(trial) ? `(new) ${text || "none"}` : text) || null;
}

function passes(trial) {
  const { run, status, move, marked } = filters.elements;
  return (
    ["", trial.run].includes(run.value) &&
    ["", trial.status, trial.status !== "ok" && "not ok"].includes(status.value) &&
    ["", trial.move].includes(move.value) &&
    (!marked.checked || describeMarks(trial) !== null)
  );
}

// Empty cells come last either way.
function compare(first, second) {
  const [a, b] = [first, second].map(order.column.rank ?? order.column.value);
  if (a === null || b === null) return (a === null) - (b === null);
  return order.sign * (typeof a === "string" ? a.localeCompare(b) : a - b);
}

function cells(trial) {
  return COLUMNS.map(({ value, decimals }) => {
    if (decimals === undefined) return html("td", { title: value(trial) ?? "" }, value(trial) ?? "");
    return html("td", { class: "number" }, value(trial)?.toFixed(decimals).replace("-", "−") ?? "");
  });
}

function heading(column) {
  const button = html("button", { type: "button" }, column.title);
  const cell = html("th", column.decimals === undefined ? {} : { class: "number" }, button);
  button.addEventListener("click", () => {
    order = { column, sign: order.column === column ? -order.sign : 1 };
    showList();
  });
  return cell;
}

function showList() {
  shown = trials.filter(passes).sort(compare);
  list.querySelectorAll("th").forEach((cell, index) => {
    cell.ariaSort = COLUMNS[index] !== order.column ? null : order.sign > 0 ? "ascending" : "descending";
  });
  list.querySelector("tbody").replaceChildren(...shown.map((trial) => rows.get(trial)));
  filters.elements.count.value = `${shown.length} of ${trials.length} trials`;
  choose(shown.includes(chosen) ? chosen : shown[0]);
}

function choose(trial) {
  rows.get(chosen)?.classList.remove("chosen");
  chosen = trial;
  detail.hidden = !trial;
  if (!trial) return;
  const row = rows.get(trial);
  row.classList.add("chosen");
  const below = row.offsetTop + row.offsetHeight - list.clientHeight; // scrolls the list, and never the page
  list.scrollTop = Math.min(Math.max(list.scrollTop, below), row.offsetTop - list.querySelector("thead").offsetHeight);
  const facts = [trial.status, trial.move, trial.corrected && `corrected (${trial.corrected})`];
  detail.querySelector("h3").textContent = `${trial.run}, trial ${trial.trial}: ${facts.filter(Boolean).join(", ")}`;
  detail.querySelector(".why").textContent = trial.why;
  history.replaceState([trial.run, trial.trial], "");
  views.replaceChildren(...closeUps(trial, positions));
  setMarks(trial.marks);
}

function setMarks({ exclude, ...texts }) {
  marks.elements.exclude.checked = exclude;
  for (const [name, text] of Object.entries(texts)) marks.elements[name].value = text;
  readMarks();
}

function readMarks() {
  const { exclude, relabel, onset, reason, problem } = marks.elements;
  chosen.marks = { exclude: exclude.checked, relabel: relabel.value, onset: onset.value, reason: reason.value };
  const idle = reason.value && !actionsOf(chosen).length;
  problem.value = idle ? "A reason is saved only with a correction." : problemOf(chosen);
  rows.get(chosen).replaceChildren(...cells(chosen));
  plot.replaceChildren(...speedPlot(chosen));
  showDownloads();
  showReview();
}

function changeMarks(changed = null) {
  if (changed) setMarks(changed);
  else readMarks();
  isKept = keepMarks(trials, downloaded);
}

function showReview() {
  const marked = trials.filter((trial) => describeMarks(trial) !== null);
  review.hidden = !marked.length;
  review.querySelector("tbody").replaceChildren(...marked.map((trial) => {
    const { exclude, relabel, onset, reason } = trial.marks;
    const actions = [exclude && "exclude", relabel && `relabel as ${relabel}`, onset && `onset at ${onset} s`].filter(Boolean);
    const link = html("a", { href: "#trial-browser", "data-run": trial.run, "data-trial": trial.trial }, trial.trial);
    const state = !isPending(trial) ? "in force" : isUnsaved(trial.run) ? "not downloaded" : "downloaded";
    const texts = [trial.run, link, actions.join(", ") || "taken back", reason, state];
    return html("tr", {}, ...texts.map((text) => html("td", text === reason ? { class: "cause" } : {}, text)));
  }));
}

function downloadButton(run) {
  const button = html("button", { type: "button" });
  button.addEventListener("click", () => {
    downloaded[run] = correctionsCsv(ofRun(run));
    downloadCsv("corrections.csv", downloaded[run]);
    isKept = keepMarks(trials, downloaded);
    showDownloads();
    showReview();
  });
  return button;
}

function showDownloads() {
  runs.forEach((run, index) => {
    const button = downloads.children[index];
    const count = ofRun(run).flatMap(actionsOf).length;
    const problem = ofRun(run).map(problemOf).find(Boolean);
    button.textContent = problem ? `${run}: ${problem}` : `Download corrections.csv for ${run} (${count})`;
    button.disabled = Boolean(problem) || !(count || ofRun(run).some((trial) => trial.corrected));
    button.classList.toggle("unsaved", isUnsaved(run));
  });
}

// After Back or Forward the browser may refill the form, and another tab may have changed the marks.
function refresh() {
  if (isKept) downloaded = recallMarks(trials);
  for (const trial of trials) rows.get(trial).replaceChildren(...cells(trial));
  chosen ??= history.state && find(...history.state);
  showDownloads();
  showList();
}

// The arrow keys step through the trials even from within the form, whose values they would change.
function step(event) {
  const sideways = event.target.matches("input:not([type=checkbox])") ? {} : { ArrowLeft: -1, ArrowRight: 1 };
  const by = { ArrowUp: -1, ArrowDown: 1, ...sideways }[event.key];
  if (!by || event.altKey || filters.contains(event.target)) return;
  event.preventDefault();
  choose(shown[shown.indexOf(chosen) + by] ?? chosen);
}

function followLink(event) {
  const link = event.target.closest("a[data-trial]");
  if (!link) return;
  rows.get(chosen)?.classList.remove("chosen");
  chosen = find(link.dataset.run, link.dataset.trial);
  if (!passes(chosen)) filters.reset();
  showList();
}

for (const trial of trials) {
  rows.set(trial, html("tr", { class: trial.status === "ok" ? "" : "doubtful" }));
  rows.get(trial).addEventListener("click", () => choose(trial));
}
list.querySelector("thead tr").append(...COLUMNS.map(heading));
downloads.append(...runs.map(downloadButton));
document.getElementById("browser").addEventListener("keydown", step);
document.addEventListener("click", followLink);
plot.addEventListener("click", (event) => {
  changeMarks({ ...chosen.marks, onset: speedScales(chosen).seconds(pointIn(plot, event).x).toFixed(3) });
});
filters.addEventListener("input", showList);
marks.addEventListener("input", () => changeMarks());
marks.elements.clear.addEventListener("click", () => changeMarks(NO_MARKS));
for (const form of [filters, marks]) form.addEventListener("submit", (event) => event.preventDefault());
for (const name of ["pageshow", "storage"]) window.addEventListener(name, refresh);
window.addEventListener("beforeunload", (event) => !isKept && runs.some(isUnsaved) && event.preventDefault());
refresh();
