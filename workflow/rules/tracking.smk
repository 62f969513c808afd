def tracking_settings(wildcards):
    """Only this camera's, so that a change for another does not track it again."""
    settings = settings_of("video", "tracking")(wildcards)
    own = ("marker", wildcards.camera)
    return settings | {"tracking": {k: v for k, v in settings["tracking"].items() if k in own}}


rule track:
    """Find the marker and the lamp in each field of one camera's video."""
    input:
        videos=videos_of,
        changed=changed("track"),
    output:
        scan=RESULTS / "{subject}/{run}/work/scan-{camera}.parquet",
    params:
        settings=tracking_settings,
        code=code_hash("track"),
    log:
        RESULTS / "{subject}/{run}/logs/track-{camera}.log",
    resources:
        mem_mb=500,
        runtime=20,
    script:
        "../scripts/track.py"
