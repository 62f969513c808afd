"""Functions of a job's wildcards that several rules use. An empty list means that there is none."""

from pollex.workflow.fingerprint import code_hash
from pollex.workflow.project import choose

changed, each, for_each, settings_of = plan.changed, plan.each, plan.for_each, plan.settings_of


def videos_of(wildcards):
    """The parts of one camera's recording."""
    return plan.raw(plan.run(wildcards).videos.get(wildcards.camera, []))


def eeg_of(wildcards):
    return plan.raw(plan.run(wildcards).eeg_files)


def eeg_sidecars_of(wildcards):
    return plan.raw(file for run in plan.runs(wildcards) for file in run.eeg_sidecars)


def memory_for(files_of, times, of=sum, base_mb=700):
    """MB for a job that holds so many times the bytes of all these files, or of the largest."""

    def mem_mb(wildcards):
        sizes = [file.stat().st_size for file in files_of(wildcards) if file.is_file()]
        return base_mb + round(times * of([0, *sizes]) / 1e6)

    return mem_mb


def recorded_eeg(wildcards):
    """The subject's EEG files, and those inside a recording that is a folder."""
    files = {file for run in plan.runs(wildcards) for file in (*run.eeg_files, *run.eeg_sidecars)}
    return [part for file in files for part in (file, *file.glob("*"))]


def pulse_epochs(wildcards):
    """The largest set, in all its parts. Snakemake asks again when the job is ready to run."""
    return (RESULTS / wildcards.subject).glob("pulse-epo*.fif")


def table_of(role):
    """The run's labels, corrections or log."""
    return lambda wildcards: next(iter(plan.raw([getattr(plan.run(wildcards), role)])), [])


def contrasts_of_log(wildcards):
    """Those that may be columns of the run's log."""
    contrasts = plan.subject(wildcards).settings.analysis.contrasts
    return sorted(set(contrasts) - {"target", "move"}) if plan.run(wildcards).log else []


def calibration_of(wildcards):
    owner = plan.run(wildcards).calibration_owner
    return f"{RESULTS}/{owner}/work/calibration.json" if owner else []


def has_eeg(wildcards):
    return any(run.eeg_files for run in plan.runs(wildcards))


def if_eeg(file):
    """That file, if the run or the subject has an EEG."""
    return lambda wildcards: plan.find(file, wildcards) if has_eeg(wildcards) else []


def is_simulated(wildcards):
    if hasattr(wildcards, "subject"):
        return plan.subject(wildcards).simulated
    return any(subject.simulated for subject in plan.subjects.values())
