def tracking_settings(wildcards):
    """Only this camera's, so that a change for another does not track it again."""
    settings = settings_of("video", "tracking")(wildcards)
    own = ("marker", "keypoint", wildcards.camera)
    return settings | {"tracking": {k: v for k, v in settings["tracking"].items() if k in own}}


def keypoints_of(wildcards):
    """The table from DeepLabCut or SLEAP that stands in for this camera's marker."""
    return next(iter(plan.raw([plan.run(wildcards).tracks.get(wildcards.camera)])), [])


rule track:
    """Find the marker and the lamp in each field of one camera's video."""
    input:
        videos=videos_of,
        keypoints=keypoints_of,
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
