rule find_triggers:
    """List the trains in the EEG file that could be the lamp's."""
    input:
        plan.raw(plan.eeg_files, plan.eeg_sidecars),
    output:
        triggers_file=result(paths.TRIGGERS),
    params:
        job=plan.job(
            "sync.find_triggers",
            eeg_file=plan.eeg_file,
            sidecars=plan.eeg_sidecars,
        ),
    log:
        result("{subject}/{run}/logs/find_triggers.log"),
    resources:
        mem_mb=1000,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"


rule synchronise:
    """Put both cameras and the EEG on camera 1's clock."""
    input:
        scan_files=[result(paths.SCAN).replace("{camera}", camera) for camera in ("cam1", "cam2")],
        calibration_file=plan.of_run(paths.CALIBRATION),
        triggers_files=plan.if_eeg(paths.TRIGGERS),
    output:
        timeline_file=result(paths.TIMELINE),
    params:
        job=plan.job("sync.synchronise", "sync", "eeg"),
    log:
        result("{subject}/{run}/logs/synchronise.log"),
    resources:
        mem_mb=600,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"
