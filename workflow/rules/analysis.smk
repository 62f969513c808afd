rule analyse:
    """Potentials, band power, cluster tests and decoding for one subject."""
    input:
        each("run", trials=RESULTS / "{subject}/{run}/work/trials.json"),
        cleaning=RESULTS / "{subject}/cleaned/cleaning.json",
        changed=changed("analyse"),
    output:
        analysis=RESULTS / "{subject}/work/analysis.npz",
    params:
        settings=settings_of("hand", "epochs", "rejection", "analysis"),
        code=code_hash("analyse"),
    log:
        RESULTS / "{subject}/logs/analyse.log",
    resources:
        mem_mb=3000,
        runtime=10,
    script:
        "../scripts/analyse.py"


rule analyse_group:
    """Grand averages and tests across the subjects."""
    input:
        each(
            "subject",
            analysis=if_eeg(RESULTS / "{subject}/work/analysis.npz"),
            layout=if_eeg(RESULTS / "{subject}/work/layout.json"),
        ),
        changed=changed("analyse_group"),
    output:
        group=RESULTS / "work/group.npz",
    params:
        settings=settings_of("analysis"),
        code=code_hash("analyse_group"),
    log:
        RESULTS / "logs/analyse_group.log",
    resources:
        mem_mb=3000,
        runtime=10,
    script:
        "../scripts/analyse_group.py"
