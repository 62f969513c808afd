// A trial's marks, and the corrections.csv that they make. An unused mark is false or "".

const ACTIONS = ["exclude", "relabel", "onset"];
const NO_MARKS = { exclude: false, relabel: "", onset: "", reason: "" };
const DECIMALS = 5; // as in trials.csv

// The corrections that made this report, so that a new file keeps them.
function marksInForce(trial) {
  const actions = trial.corrected?.split("+") ?? [];
  return {
    exclude: actions.includes("exclude"),
    relabel: actions.includes("relabel") ? trial.move : "",
    onset: actions.includes("onset") ? String(Number(trial.onset_s.toFixed(DECIMALS))) : "",
    reason: trial.reason ?? "",
  };
}

const actionsOf = (trial) => ACTIONS.filter((action) => trial.marks[action]);

// What the workflow would refuse.
function problemOf(trial) {
  if (!trial.marks.onset) return "";
  const [first, last] = [trial.window_s[0], Math.min(trial.window_s[1], trial.offset_s ?? Infinity)];
  const onset = Number(trial.marks.onset);
  if (first <= onset && onset < last) return "";
  return `The onset of trial ${trial.trial} must lie from ${first.toFixed(2)} to ${last.toFixed(2)} s.`;
}

function correctionRows(trial) {
  const { relabel, onset, reason } = trial.marks;
  const values = { exclude: "", relabel: csvCell(relabel), onset: Number(onset).toFixed(DECIMALS) };
  const pulse = trial.pulse_s.toFixed(DECIMALS);
  const recording = csvCell(`${subject}/${trial.run}`); // so that a file in the wrong folder shows
  // With the flashes on either side, the row fits no other trial if the tape is captured again.
  const around = [trial.previous_pulse_s, trial.next_pulse_s].map((seconds) => seconds?.toFixed(DECIMALS));
  return actionsOf(trial).map((action) => [pulse, action, values[action], csvCell(reason), recording, ...around].join());
}

function correctionsCsv(trials) {
  const header = "pulse_s,action,value,reason,recording,previous_pulse_s,next_pulse_s";
  return [header, ...trials.flatMap(correctionRows), ""].join("\n");
}

// The browser keeps the marks that are not yet in force, so that a later download has them all.
// Each is kept with the marks that it changed, and lapses once the report is made with others.

const SAME_PULSE_S = 0.05; // the same flash, after the run was tracked again
const storeKey = () => `pollex ${location.pathname} ${subject}`;
const sameMarks = (trial, first, second) =>
  correctionsCsv([{ ...trial, marks: first }]) === correctionsCsv([{ ...trial, marks: second }]);
const isPending = (trial) => !sameMarks(trial, trial.marks, marksInForce(trial));

// Sets each trial's marks, and returns by run the file that was last downloaded.
function recallMarks(trials) {
  let stored = { pending: [], downloaded: {} };
  try {
    stored = JSON.parse(localStorage.getItem(storeKey())) ?? stored;
  } catch {} // the browser allows no storage
  for (const trial of trials) {
    const own = stored.pending.find(({ run, pulse_s }) => run === trial.run && Math.abs(pulse_s - trial.pulse_s) < SAME_PULSE_S);
    trial.marks = own && sameMarks(trial, own.before, marksInForce(trial)) ? own.marks : marksInForce(trial);
  }
  return stored.downloaded;
}

// Returns whether the browser kept them.
function keepMarks(trials, downloaded) {
  const pending = trials.filter(isPending).map((trial) => (
    { run: trial.run, pulse_s: trial.pulse_s, marks: trial.marks, before: marksInForce(trial) }));
  try {
    localStorage.setItem(storeKey(), JSON.stringify({ pending, downloaded }));
    return true;
  } catch {
    return false;
  }
}
