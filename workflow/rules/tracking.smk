def tracking_settings(wildcards):
    """Only this camera's, so that a change for another does not track it again."""
    settings = settings_of("video", "tracking")(wildcards)
    own = ("marker", "keypoint", wildcards.camera)
    return settings | {"tracking": {k: v for k, v in settings["tracking"].items() if k in own}}


def keypoints_of(wildcards):
    """The table from DeepLabCut or SLEAP that stands in for this camera's marker."""
    return next(iter(plan.raw([plan.run(wildcards).tracks.get(wildcards.camera)])), [])


def decoding_threads(wildcards):
    """DV, which most AVIs hold, is hardly decoded.

    In other codecs that is most of the work, and can be shared.
    """
    parts = plan.run(wildcards).videos.get(wildcards.camera, [])
    return 1 if all(part.suffix.lower() in (".dv", ".dif", ".avi") for part in parts) else 4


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
    threads: decoding_threads
    resources:
        mem_mb=1000,
        runtime=20,
    script:
        "../scripts/track.py"
