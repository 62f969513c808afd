from pollex.workflow.job import Job

import cv2

from pollex.geometry.calibrate import calibrate
from pollex.geometry.formats import write_toml
from pollex.work import write_json

with Job(snakemake) as job:
    cv2.setNumThreads(snakemake.threads)
    calibration = calibrate(job.input.sources, job.params.cameras, job.settings.calibration)
    write_toml(calibration.rig, job.output.toml)
    write_json(job.output.calibration, calibration)
