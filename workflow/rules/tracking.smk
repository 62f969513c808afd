rule track:
    """Find the marker and the lamp in each field of one camera's video."""
    input:
        plan.raw(plan.videos),
    output:
        scan_file=result(paths.SCAN),
    params:
        job=plan.job("tracking.track", "video", "tracking", videos=plan.videos),
    log:
        result("{subject}/{run}/logs/track-{camera}.log"),
    resources:
        mem_mb=500,
        runtime=20,
    threads: 1
    script:
        "../scripts/run_stage.py"
