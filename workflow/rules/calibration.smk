rule calibrate:
    """Fit both cameras to a board or an object, or import their calibration."""
    input:
        plan.raw(plan.calibration_sources),
    output:
        toml_file=result(paths.CALIBRATION_TOML),
        calibration_file=result(paths.CALIBRATION),
    params:
        job=plan.job(
            "calibration.calibrate",
            "calibration",
            sources=plan.calibration_sources,
            cameras=plan.camera_patterns,
        ),
    log:
        result("{owner}/logs/calibrate.log"),
    resources:
        mem_mb=600,
        runtime=10,
    threads: 1
    script:
        "../scripts/run_stage.py"
