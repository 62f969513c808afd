"""What a data folder can hold but the workflow cannot process, and so must not pass over."""

from pollex.dataset.subject import Run, Subject


def refuse_unsupported(subject: Subject) -> None:
    """Add a problem to the subject for each such thing."""
    for run in subject.runs.values():
        if not run.problems:
            place = f"{subject.name}/{run.name}"
            subject.problems.extend(f"{place}: {each}" for each in _unsupported(run, subject))


def _unsupported(run: Run, subject: Subject) -> list[str]:
    own, usual = run.settings, subject.settings
    differing = {key for key, value in own if key != "skip" and value != getattr(usual, key)}
    eeg_keys = {"cleaning", "hand"}
    cases = {
        "runs cannot lie in a session's folder. Move them up.": "/" in run.name,
        "keypoints cannot stand in for the marker. Move them away.": run.tracks,
        "only skip can be set for one run or session.": differing - eeg_keys - {"files"},
    }
    return [message for message, applies in cases.items() if applies]
