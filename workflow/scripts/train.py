from pollex.workflow.job import Job

from pollex.classify.compare import compare_methods
from pollex.classify.model import write_model
from pollex.geometry.calibration import Calibration
from pollex.motion.registration import Recorded
from pollex.motion.results import read_motion
from pollex.motion.steps import train
from pollex.sync.timeline import compare_runs, read_timeline
from pollex.work import read_json, write_json

with Job(snakemake) as job:
    # Before any trial is labelled: this stops a subject whose runs share a stretch of EEG.
    compare_runs({run: read_timeline(file) for run, file in job.input.timeline.items()})
    rigs = {run: read_json(file, Calibration).rig for run, file in job.input.calibration.items()}
    cameras = {run: rig.cameras[0] for run, rig in rigs.items()}
    runs = [
        Recorded(run, read_motion(file), cameras.get(run), job.params.sessions[run])
        for run, file in job.input.motion.items()
    ]
    training = train(runs, job.input.labels, job.settings)
    write_model(training.model, job.output.model)
    write_json(job.output.layout, training.layout)

    unit = training.layout.unit
    right_and_up = runs[0].camera.pose.matrix[:2] * [[1], [-1]] if unit == "mm" else None
    settings = training.model.settings.model_copy(update={"model": job.settings.classifier.model})
    comparison = compare_methods(training.examples, settings, unit, right_and_up)
    write_json(job.output.comparison, comparison)
