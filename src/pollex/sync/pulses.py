"""The timeline, once all recorders have joined: which flashes are real, and who errs on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pollex import intervals
from pollex.arrays import Bools, Floats, Ints
from pollex.findings import Finding
from pollex.sync.clock import Anchors, excess_scatter_s
from pollex.sync.flashes import LONGEST_DELAY_S, Flashes, coinciding, combine
from pollex.sync.match import Edges, nearest
from pollex.sync.recorder import LEAST_LOSS_S, Recorder
from pollex.sync.timeline import Timeline
from pollex.sync.triggers import Train
from pollex.sync.trust import EEG_STEP, Run, spans_of

NOTABLE_SCATTER_S = 0.002
IN_RHYTHM = 0.7  # of the short intervals: no real flash comes sooner after another


def make_timeline(run: Run, trains: Sequence[Train]) -> Timeline:
    """Every view at the first camera's instants, every flash, and all that was found on the way.

    `trains` are the amplifiers' triggers, on their own clocks.
    """
    views, lamps, recorders = run.views, len(run.views), [*run.views, *run.amplifiers]
    text = "Every camera broke off here, and no other recorder tells for how long."
    suspects = (*run.suspects, *(Finding("pause", text, t, t) for t in run.breaks_s.tolist()))
    errors_s, about_errors = _errors_s(views, run.amplifiers)
    flashes = combine([each.flashes for each in recorders], errors_s, lamps, run.recorder.sharp_s)
    real = _real(flashes, run, spans_of(suspects))
    real[real] = _attended(flashes[real], run)
    about_flashes = tuple(_describe(flashes, real, recorders, spans_of(suspects)))
    flashes = flashes[real]
    vague = flashes.edges[2 * flashes.edges.half_width_s > run.recorder.sharp_s]
    text = "The recorders do not tell when this flash began."
    undated = (Finding("undated_flash", text, *s) for s in np.c_[vague.early_s, vague.late_s])
    blank_s = spans_of(tuple(each for each in suspects if each.kind != EEG_STEP))
    suspects = (*suspects, *undated)

    trigger = np.full(len(flashes.edges), "")
    for each, train in zip(run.amplifiers, trains, strict=True):
        own_s = each.clock.to_own(flashes.edges.time_s)
        event = nearest(train.edges.time_s, own_s)
        near = np.abs(train.edges.time_s[event] - own_s) < LONGEST_DELAY_S
        trigger = np.where(near, train.codes[event], trigger)
    of_scans = (
        replace(f, message=f"{view.title}: {f.message.removeprefix(f'{view.file}: ')}")
        for view in views
        for f in view.findings
    )
    time_s = np.arange(round(views[0].time_s[-1] / views[0].period_s) + 1) * views[0].period_s
    clocks, residuals = _tables(flashes, recorders)
    return Timeline(
        cameras=tuple(view.name for view in views),
        time_s=time_s,
        points_px=np.stack([view.blanked(blank_s).points_at(time_s) for view in views]),
        field_index=np.stack([_nearest_fields(view, time_s) for view in views]),
        pulse_s=flashes.edges.time_s,
        trigger=trigger,
        uncertain_s=intervals.union(spans_of(suspects)),
        eeg={each.file: each.clock for each in run.amplifiers},
        clocks=clocks,
        residuals=residuals,
        findings=(*of_scans, *run.findings, *suspects, *about_errors, *about_flashes),
    )


def _errors_s(
    views: Sequence[Recorder], amplifiers: Sequence[Recorder]
) -> tuple[list[float], list[Finding]]:
    """Each recorder's standard error beyond its bounds, and a finding for each that is notable.

    What a camera and the triggers differ by is the camera's if it keeps the flashes in order, and
    otherwise the triggers' as far as every camera shows it.
    """
    scatter_s = np.array([view.flash_error_s for view in views])
    in_order = np.zeros(len(views), bool)
    jitter_s = max((amplifier.flash_error_s for amplifier in amplifiers), default=0.0)
    if amplifiers:
        triggers = Edges(*np.hstack([(a.flashes.early_s, a.flashes.late_s) for a in amplifiers]))
        for n, view in enumerate(view.sharp() for view in views):
            i, j = coinciding(triggers, view.flashes, LONGEST_DELAY_S)
            if len(i) > 3:
                pairs = Anchors.of(triggers[i], view.flashes[j])
                late_s = pairs.offset_s
                scatter_s[n] = min(excess_scatter_s(pairs, late_s - s) for s in (0, late_s.mean()))
                in_order[n] = _keeps_order(view, triggers[i], late_s)
        jitter_s = 0.0 if (in_order & (scatter_s > NOTABLE_SCATTER_S)).any() else jitter_s
    errors_s = np.sqrt((scatter_s**2 - jitter_s**2).clip(0))
    blamed = errors_s > np.where(in_order, 1, 2) * max(NOTABLE_SCATTER_S, jitter_s)
    findings = [
        Finding(
            "lamp_misread",
            f"{views[n].title} times the lamp only to about {1e3 * errors_s[n]:.0f} ms. Its "
            "picture of the lamp may be overexposed, or the lamp may light slowly.",
        )
        for n in np.flatnonzero(blamed).tolist()
    ]
    if jitter_s > NOTABLE_SCATTER_S:
        text = f"The EEG's triggers jitter by about {1e3 * jitter_s:.0f} ms against the lamp."
        findings.append(Finding("trigger_jitter", text))
    return errors_s.tolist() + [jitter_s] * len(amplifiers), findings


def _keeps_order(view: Recorder, triggers: Edges, late_s: Floats) -> bool:
    """Whether a flash that is later within its field by the trigger is never earlier by the camera.

    However a camera distorts the lamp's level, a field that was lit for longer is no darker. So a
    misread lamp keeps this order, and triggers that jitter do not. The worst flash is left out.
    """
    kept = np.argsort(np.abs(late_s - np.median(late_s)))[:-1]
    trigger_s = (triggers.time_s - view.time_s[nearest(view.time_s, triggers.time_s)])[kept]
    pairs_s = np.array([trigger_s, trigger_s + late_s[kept]])
    pairs_s = np.c_[pairs_s, pairs_s + view.period_s]  # the phase is circular
    trigger_s, lamp_s = pairs_s[:, np.argsort(pairs_s[1])]
    before = np.searchsorted(lamp_s, lamp_s - NOTABLE_SCATTER_S)
    latest_s = np.r_[-np.inf, np.maximum.accumulate(trigger_s)][before]
    return bool((latest_s - trigger_s).max() < 2 * triggers.half_width_s.max())


def _watching(recorder: Recorder, time_s: Floats) -> Bools:
    """Whether it would have recorded a flash at each time."""
    lit_s = max(np.nan_to_num(recorder.flash_width_s) / 2, recorder.period_s)
    return intervals.overlaps(recorder.watched_s, time_s, time_s + lit_s)


def _real(flashes: Flashes, run: Run, uncertain_s: Floats) -> Bools:
    """The flashes that two recorders have, or that fit the rhythm and that no camera saw dark."""
    time_s, half_width_s, has = flashes.edges.time_s, flashes.edges.half_width_s, flashes.has
    filmed, dated = has[: len(run.views)].any(axis=0), 2 * half_width_s <= run.recorder.sharp_s
    unseen = intervals.contains(run.recorder.span_s, time_s) & ~_watching(run.recorder, time_s)
    real = dated & (flashes.agrees.sum(axis=0) > 1)
    real = real if real.sum() > 2 else dated & filmed  # a lone camera has nothing to confirm it
    if real.sum() <= 2:
        return np.array(filmed)
    shortest_s = IN_RHYTHM * np.quantile(np.diff(time_s[real]), 0.05)
    leeway_s = half_width_s * (flashes.agrees == has).all(axis=0)
    for candidates in (filmed & dated, ~filmed & unseen, filmed):  # the surer first
        room_s = np.abs(time_s[real][nearest(time_s[real], time_s)] - time_s) + leeway_s
        real = real | (candidates & (room_s > shortest_s))
    return real | (filmed & dated & intervals.contains(uncertain_s, time_s))


def _attended(flashes: Flashes, run: Run) -> Bools:
    """The flashes with a trigger, or dated with the marker in sight, and those in their rhythm.

    A chessboard that passes the lamp's place flashes too, and in every camera at once.
    """
    time_s, seen_s = flashes.edges.time_s, intervals.union(*(view.seen_s for view in run.views))
    attended = intervals.overlaps(seen_s, time_s - LONGEST_DELAY_S, time_s + LONGEST_DELAY_S)
    attended &= 2 * flashes.edges.half_width_s <= run.recorder.sharp_s
    attended |= flashes.has[len(run.views) :].any(axis=0)
    intervals_s = np.diff(time_s)
    if not len(usual_s := intervals_s[attended[:-1] & attended[1:]]):
        return np.ones_like(attended)
    rhythm_s = np.quantile(usual_s, [0.05, 0.95]) * [IN_RHYTHM, 1 / IN_RHYTHM]
    in_rhythm = intervals.contains(rhythm_s, intervals_s)
    in_rhythm &= np.diff(np.searchsorted(run.breaks_s, time_s)) == 0
    chain = np.cumsum(np.r_[0, ~in_rhythm])
    return np.isin(chain, chain[attended])


def _describe(
    flashes: Flashes, real: Bools, recorders: Sequence[Recorder], uncertain_s: Floats
) -> Iterator[Finding]:
    """What each recorder lacks, or has too much."""
    time_s, has = flashes.edges.time_s, flashes.has
    is_camera = np.array([recorder.is_camera for recorder in recorders])
    filmed, during = has[is_camera].any(axis=0), intervals.contains(recorders[0].span_s, time_s)
    watching = np.array([_watching(recorder, time_s) for recorder in recorders])
    recorded, triggered = watching[~is_camera].any(axis=0), has[~is_camera].any(axis=0)
    for kind, chosen, text in (
        ("false_flash", filmed & ~real, "A light out of rhythm: ignored."),
        ("stray_trigger", during & ~filmed & ~real, "An EEG trigger with no flash: ignored."),
        ("unfilmed_flash", real & ~filmed, "A flash that no camera could see: timed by the EEG."),
        ("lost_trigger", real & recorded & ~triggered, "No trigger here: the clock stands in."),
    ):
        yield from (Finding(kind, text, at_s, at_s) for at_s in time_s[chosen].tolist())
    if not is_camera.all() and (outside_s := time_s[real & ~recorded].tolist()):
        text = f"No EEG can be placed at {len(outside_s)} of {real.sum()} flashes."
        yield Finding("outside_eeg", text, outside_s[0], outside_s[-1])
    for view in recorders:
        if view.spots_px.shape[1] > 1:
            x_px, y_px = np.nanmedian(view.spots_px[:, 0], axis=0)
            yield Finding(
                "second_object",
                f"More than one spot moves in {view.file}. The one near ({x_px:.0f}, {y_px:.0f}) "
                f"was taken for the marker; tracking.{view.name}.marker_at can point at another.",
            )
    sure = real & ~intervals.contains(uncertain_s, time_s)
    for n, recorder in enumerate(recorders):
        if not len(recorder.flashes):
            text = f"{recorder.title} does not see the lamp, and follows the marker's moves."
            yield Finding("no_lamp", text)
            continue
        if recorder.is_camera and (dark_s := time_s[sure & watching[n] & ~has[n]].tolist()):
            text = f"{recorder.title} shows a dark lamp at {len(dark_s)} of the flashes."
            yield Finding("covered_lamp", text, dark_s[0], dark_s[-1])
        late_s = flashes.each.time_s[n] - time_s
        outvoted = sure & has[n] & ~flashes.agrees[n] & (np.abs(late_s) > LEAST_LOSS_S)
        for k in np.flatnonzero(outvoted & (flashes.agrees.sum(axis=0) > 1)):
            text = f"{recorder.title} has this flash {1e3 * late_s[k]:+.0f} ms from the others."
            yield Finding("outvoted", text, time_s[k], time_s[k])


def _nearest_fields(view: Recorder, time_s: Floats) -> Ints:
    row = nearest(view.time_s, time_s)
    taken = np.abs(view.time_s[row] - time_s) < 0.75 * view.period_s
    return np.where(taken, view.field_index[row], -1)


def _tables(flashes: Flashes, recorders: Sequence[Recorder]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each recorder's clock, and one for each flash that it dates."""
    pulse_s, rows, residuals = flashes.edges.time_s, [], []
    for n, each in enumerate(recorders):
        name, (offset_s, rate) = each.name, each.clock.pieces[0, 2:]
        late_ms = 1e3 * (flashes.each.time_s[n] - pulse_s)
        table = pd.DataFrame({"recorder": name, "pulse_s": pulse_s, "residual_ms": late_ms})
        residuals.append(table := table[2 * flashes.each.half_width_s[n] <= each.sharp_s])
        rms_ms = (table.residual_ms**2).mean() ** 0.5
        rows.append((name, offset_s, 1e6 * (rate - 1), len(table), rms_ms, each.set_by))
    columns = ["recorder", "offset_s", "rate_ppm", "pulses", "residual_rms_ms", "method"]
    return pd.DataFrame(rows, columns=columns), pd.concat(residuals, ignore_index=True)
