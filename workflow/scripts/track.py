from pollex.workflow.job import Job

from pollex.tracking import require_marker, track_video, write_scan

with Job(snakemake) as job:
    camera, tracking = job.wildcards.camera, job.settings.tracking
    scan = track_video(
        job.input.videos,
        camera,
        tracking,
        job.settings.video,
        snakemake.threads,
        job.input.keypoints or None,
    )
    require_marker(scan, camera, tracking)
    write_scan(job.output.scan, scan)
