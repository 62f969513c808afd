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
