from pollex.stages.sync import find_triggers, synchronise
from pollex.stages.triangulation import triangulate
from pollex.workflow.job import Job

with Job(snakemake) as job:
    triggers_files = [job.folder / f"triggers{n}.npz" for n, _ in enumerate(job.input.eeg)]
    for eeg_file, triggers_file in zip(job.input.eeg, triggers_files, strict=True):
        find_triggers(eeg_file=eeg_file, triggers_file=triggers_file)
    synchronise(
        scan_files=list(job.input.scans.values()),
        calibration_file=job.input.calibration,
        triggers_files=triggers_files,
        sync=job.settings.sync,
        eeg=job.settings.eeg,
        run=job.wildcards.run,
        timeline_file=job.output.timeline,
    )
    for triggers_file in triggers_files:
        triggers_file.unlink()

    triangulate(
        timeline_file=job.output.timeline,
        calibration_file=job.input.calibration,
        gaps=job.settings.gaps,
        moves=job.settings.moves,
        trials=job.settings.trials,
        motion_file=job.output.motion,
    )
