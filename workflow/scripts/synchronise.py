from pollex.workflow.job import Job

from pollex.eeg.triggers import read_triggers
from pollex.geometry.calibration import Calibration
from pollex.geometry.checks import Agreement, check_calibration, read_footage
from pollex.geometry.triangulate import triangulate
from pollex.motion.results import write_motion
from pollex.motion.steps import track_motion
from pollex.sync.run import synchronise
from pollex.sync.timeline import write_timeline
from pollex.tracking.scan import read_scan
from pollex.work import read_json, write_json

with Job(snakemake) as job:
    scans = {camera: read_scan(path) for camera, path in job.input.scans.items()}
    calibration = read_json(job.input.calibration, Calibration) if job.input.calibration else None
    triggers = [read_triggers(path) for path in job.input.eeg]
    settings, rig = job.settings, calibration.rig if calibration else None
    timeline = synchronise(scans, triggers, rig, settings.sync, settings.eeg, job.wildcards.run)

    agreement = Agreement()
    if calibration:
        footage = read_footage(calibration, timeline.points, scans, job.input.videos)
        agreement = check_calibration(calibration, timeline.points, footage, job.params.marker_mm)
    write_json(job.output.agreement, agreement)
    points = triangulate(timeline.points, rig)
    write_timeline(job.output.timeline, timeline)
    write_motion(job.output.motion, track_motion(points, timeline, settings))
