def calibration_sources(wildcards):
    """Its owner is a subject, or a session or run that has a calibration of its own."""
    return choose(wildcards.owner, plan.subject(wildcards).calibrations, "calibration")


rule calibrate:
    """Fit the cameras to a board or an object, or import their calibration."""
    input:
        sources=lambda wildcards: plan.raw(calibration_sources(wildcards).files),
        changed=changed("calibrate"),
    output:
        toml=RESULTS / "{owner}/calibration.toml",
        calibration=RESULTS / "{owner}/work/calibration.json",
    params:
        cameras=lambda wildcards: calibration_sources(wildcards).cameras,
        settings=settings_of("calibration"),
        code=code_hash("calibrate"),
    log:
        RESULTS / "{owner}/logs/calibrate.log",
    resources:
        mem_mb=600,
        runtime=10,
    script:
        "../scripts/calibrate.py"
