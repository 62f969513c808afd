rule synchronise:
    """Put the cameras and the EEG on one clock, and find the moves in the marker's path."""
    input:
        each("camera", scans=RESULTS / "{subject}/{run}/work/scan-{camera}.parquet"),
        each("camera", videos=videos_of),
        calibration=calibration_of,
        eeg=eeg_of,
        sidecars=eeg_sidecars_of,
        changed=changed("synchronise"),
    output:
        timeline=RESULTS / "{subject}/{run}/work/timeline.parquet",
        agreement=RESULTS / "{subject}/{run}/work/agreement.json",
        motion=RESULTS / "{subject}/{run}/work/motion.parquet",
    params:
        settings=settings_of("sync", "eeg", "gaps", "moves", "trials"),
        marker_mm=lambda wildcards: plan.settings(wildcards).tracking.marker_mm,
        code=code_hash("synchronise"),
    log:
        RESULTS / "{subject}/{run}/logs/synchronise.log",
    resources:
        mem_mb=1000,
        runtime=10,
    script:
        "../scripts/synchronise.py"
