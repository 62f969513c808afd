from pollex.geometry.calibration import Calibration
from pollex.geometry.triangulate import triangulate
from pollex.motion.results import write_motion
from pollex.motion.steps import track_motion
from pollex.stages.store import load
from pollex.stages.sync import find_triggers, synchronise
from pollex.sync.timeline import Timeline
from pollex.work import read_json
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

    timeline = load(job.output.timeline, Timeline)
    rig = read_json(job.input.calibration, Calibration).rig if job.input.calibration else None
    points = triangulate(timeline.points, rig)
    write_motion(job.output.motion, track_motion(points, timeline, job.settings))
