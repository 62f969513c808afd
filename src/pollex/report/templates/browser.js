// The table of trials, and what ties it to the chosen trial and to the downloads.

const { subject, runs, positions, trials } = JSON.parse(document.querySelector("#browser-data").textContent);
const [filters, marks, list, detail, plot, views, downloads] = [
  "filters", "marks", "trial-list", "trial", "trial-speed", "trial-views", "downloads",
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
  number("Amplitude (mm)", "amplitude_mm", 1),
  number("Peak (mm/s)", "peak_speed_mm_s", 0),
  { title: "Correction", value: describeMarks },
];

for (const trial of trials) trial.marks = marksInForce(trial);
const ofRun = (run) => trials.filter((trial) => trial.run === run);
const saved = new Map(runs.map((run) => [run, correctionsCsv(ofRun(run))]));
const isUnsaved = (run) => saved.get(run) !== correctionsCsv(ofRun(run));
const rows = new Map();
let order = { column: COLUMNS[2], sign: 1 };
let shown = [];
let chosen = null;

function describeMarks(trial) {
  const pending = correctionsCsv([trial]) !== correctionsCsv([{ ...trial, marks: marksInForce(trial) }]);
  const actions = actionsOf(trial).join("+");
  const text = actions && trial.marks.reason ? `${actions}: ${trial.marks.reason}` : actions;
  return (pending ? `(new) ${text || "none"}` : text) || null;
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
  list.scrollTop = 0;
  filters.elements.count.value = `${shown.length} of ${trials.length} trials`;
  choose(shown[0]);
}

function choose(trial) {
  rows.get(chosen)?.classList.remove("chosen");
  chosen = trial;
  detail.hidden = !trial;
  if (!trial) return;
  rows.get(trial).classList.add("chosen");
  const facts = [trial.status, trial.move, trial.corrected && `corrected (${trial.corrected})`];
  detail.querySelector("h3").textContent = `${trial.run}, trial ${trial.trial}: ${facts.filter(Boolean).join(", ")}`;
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
}

function downloadButton(run) {
  const button = html("button", { type: "button" });
  button.addEventListener("click", () => {
    saved.set(run, correctionsCsv(ofRun(run)));
    downloadCsv("corrections.csv", saved.get(run));
    showDownloads();
  });
  return button;
}

function showDownloads() {
  runs.forEach((run, index) => {
    const button = downloads.children[index];
    const count = ofRun(run).flatMap(actionsOf).length;
    const problem = ofRun(run).map(problemOf).find(Boolean);
    button.textContent = problem ? `${run}: ${problem}` : `Download corrections.csv for ${run} (${count})`;
    button.disabled = Boolean(problem) || !(count || ofRun(run).some((trial) => trial.corrected) || isUnsaved(run));
    button.classList.toggle("unsaved", isUnsaved(run));
  });
}

for (const trial of trials) {
  rows.set(trial, html("tr", { class: trial.status === "ok" ? "" : "doubtful" }, ...cells(trial)));
  rows.get(trial).addEventListener("click", () => choose(trial));
}
list.querySelector("thead tr").append(...COLUMNS.map(heading));
list.addEventListener("keydown", (event) => {
  const next = shown[shown.indexOf(chosen) + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  choose(next);
  rows.get(next).scrollIntoView({ block: "nearest" });
});
plot.addEventListener("click", (event) => {
  const { x } = pointIn(plot, event);
  setMarks({ ...chosen.marks, onset: speedScales(chosen).seconds(x).toFixed(3) });
});
filters.addEventListener("input", showList);
marks.addEventListener("input", readMarks);
marks.elements.clear.addEventListener("click", () => setMarks(NO_MARKS));
for (const form of [filters, marks]) form.addEventListener("submit", (event) => event.preventDefault());
window.addEventListener("beforeunload", (event) => runs.some(isUnsaved) && event.preventDefault());
downloads.append(...runs.map(downloadButton));
showList();
