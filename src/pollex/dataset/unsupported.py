"""What a data folder can hold but the workflow cannot process, and so must not pass over."""

from pollex.dataset.subject import Run, Subject


def refuse_unsupported(subject: Subject) -> None:
    """Add a problem to the subject for each such thing."""
    for run in subject.runs.values():
        if not run.problems:
            place = f"{subject.name}/{run.name}"
            subject.problems.extend(f"{place}: {each}" for each in _unsupported(run, subject))


def _unsupported(run: Run, subject: Subject) -> list[str]:
    cameras, own, usual = list(run.videos), run.settings, subject.settings
    differing = {key for key, value in own if key != "skip" and value != getattr(usual, key)}
    eeg_keys = {"cleaning", "hand"}
    cases = {
        "there is only one camera's video. Add the other.": len(cameras) == 1,
        "only cam1 and cam2 can be used.": len(cameras) > 1 and cameras != ["cam1", "cam2"],
        "there is no calibration. Add one.": len(cameras) > 1 and not run.calibration_owner,
        "runs cannot lie in a session's folder. Move them up.": "/" in run.name,
        "a run can have only one EEG file. Keep one.": len(run.eeg_files) > 1,
        "keypoints cannot stand in for the marker. Move them away.": run.tracks,
        "only skip can be set for one run or session.": differing - eeg_keys - {"files"},
        "the hand cannot be set for one run or session.": "hand" in differing,
    }
    return [message for message, applies in cases.items() if applies]
