from pollex.stages.tracking import track
from pollex.workflow.job import Job

with Job(snakemake) as job:
    track(
        videos=job.input.videos,
        camera=job.wildcards.camera,
        video=job.settings.video,
        tracking=job.settings.tracking,
        scan_file=job.output.scan,
    )
