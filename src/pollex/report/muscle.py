"""The report's section on the EMG: its timing, the EEG around it, and their coherence."""

from typing import Any

import pandas as pd

from pollex.eeg import emg
from pollex.eeg.emg import Muscle
from pollex.report import eeg_panels as panels
from pollex.report.parts import Chart, Part, Section
from pollex.report.style import INK, PALE

METHODS = (
    f"The EMG was high-passed at {emg.HIGH_PASS_HZ:g} Hz, forward only, at the recorded rate. The "
    "onset of each burst was the maximum-likelihood start of a linear rise of its SD from rest; "
    f"bursts under {emg.BURST_RATIO:g} times the resting RMS were not timed. Premotor time ran "
    "from the flash to that onset."
)
COHERENCE_METHODS = (
    "Corticomuscular coherence, of the raw and the rectified EMG, was estimated from "
    f"{emg.SEGMENTS} Hann-tapered segments of {emg.SEGMENT_S:g} s after each onset, less the mean "
    "over the trials. Its significance level was Bonferroni-corrected for channels and frequencies."
)


def muscle_metrics(muscle: Muscle | None, trials: pd.DataFrame) -> dict[str, Any] | None:
    """The entry `emg` of metrics.json; None with no EMG."""
    if "premotor_s" not in trials:
        return None
    ok = trials[trials["status"] == "ok"]
    timed = ok.dropna(subset="premotor_s")
    figures: dict[str, Any] = {"ok_trials": len(ok), "onsets": len(timed), "coherence": None}
    lead_s = timed["onset_s"] - timed["emg_onset_s"]
    for name, values in (("premotor_s", timed["premotor_s"]), ("lead_s", lead_s)):
        figures[name] = round(float(values.median()), 4) if len(timed) else None
    if muscle and muscle.level:
        peak = muscle.coherence.loc[[muscle.coherence["coherence"].idxmax()]].round(4)
        figures["coherence"] = peak.to_dict("records")[0] | {"level": round(muscle.level, 4)}
    return figures


def muscle_methods(figures: dict[str, Any]) -> str:
    return f"{METHODS} {COHERENCE_METHODS}" if figures["coherence"] else METHODS


def muscle_section(muscle: Muscle | None, figures: dict[str, Any]) -> Section:
    """`figures` are the `muscle_metrics`."""
    text = (
        f"A burst of the EMG was timed in {figures['onsets']} of {figures['ok_trials']} ok trials."
    )
    if figures["onsets"]:
        text += (
            f" It began {1e3 * figures['premotor_s']:.0f} ms after the flash (the premotor time) "
            f"and {1e3 * figures['lead_s']:.0f} ms before the thumb moved, in the median."
        )
    parts: list[Part] = [text, *([_average_chart(muscle)] if muscle else [])]
    if muscle and (peak := figures["coherence"]):
        verdict = "cohere" if peak["coherence"] > peak["level"] else "show no significant coherence"
        parts += [
            f"EEG and EMG {verdict}: the highest value is {peak['coherence']:.2f}, between "
            f"{peak['channel']} and {'the rectified ' * peak['rectified']}{peak['muscle']} at "
            f"{peak['frequency_hz']:.0f} Hz, against a corrected level of {peak['level']:.2f}.",
            _coherence_chart(muscle),
        ]
    else:
        parts.append(
            f"Coherence is left out: it needs {emg.MIN_TRIALS} clean trials with a burst, and "
            f"epochs that hold the {emg.SEGMENTS * emg.SEGMENT_S:g} s after it."
        )
    return Section("Muscle against brain", parts)


def _average_chart(muscle: Muscle) -> Chart:
    traces = dict(list(muscle.averages.groupby("channel", sort=False)))
    figure, axes = panels.panel_grid(len(traces), 1, 0.9, top_in=0.1, sharey=False)
    for panel, (name, own) in zip(axes[:, 0], traces.items(), strict=True):
        panel.axvline(0, color=PALE, linewidth=0.8)
        panel.plot(own["time_s"], own["mean_uv"], color=INK, linewidth=1)
        panel.set_ylabel(f"{name} (µV)", parse_math=False)
        if own["type"].iloc[0] == "eeg" and panel is not axes[0, 0]:
            panel.sharey(axes[0, 0])
    axes[-1, 0].set_xlabel("Time from the EMG's onset (s)")
    caption = (
        f"The EEG and the rectified EMG around the burst's onset: the mean of {muscle.trials} "
        "trials. The response to the flash is still in the EEG."
    )
    return Chart("emg-averages", caption, figure, muscle.averages)


def _coherence_chart(muscle: Muscle) -> Chart:
    table = muscle.coherence
    sites, muscles = list(table["channel"].unique()), list(table["muscle"].unique())
    figure, axes = panels.panel_grid(len(muscles), len(sites), 1.5)
    for (name, site), own in table.groupby(["muscle", "channel"]):
        panel = axes[muscles.index(name), sites.index(site)]
        lines = [
            panel.plot(part["frequency_hz"], part["coherence"], color=colour, linewidth=1)[0]
            for (_, part), colour in zip(own.groupby("rectified"), (PALE, INK), strict=True)
        ]
        lines.append(panel.axhline(muscle.level, color=INK, linestyle=":", linewidth=1))
    for row, name in zip(axes, muscles, strict=True):
        row[0].set_ylabel(f"Coherence with\n{name}", parse_math=False)
        row[0].set_ylim(0, 1.15 * max(muscle.level or 0, table["coherence"].max()))
    for panel in axes[-1]:
        panel.set_xlabel("Frequency (Hz)")
    panels.title_columns(axes, sites)
    panels.add_key(axes[0, -1], lines, ["raw EMG", "rectified", f"p = {emg.ALPHA:g}"])
    caption = (
        f"Corticomuscular coherence in the second after the burst's onset, from {muscle.trials} "
        "trials. The dotted level is corrected for all that is drawn."
    )
    return Chart("emg-coherence", caption, figure, table.assign(level=muscle.level))
