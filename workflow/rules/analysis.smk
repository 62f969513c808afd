def participants(wildcards):
    """By subject, its row of participants.tsv, and its hand if the config states that."""
    return {
        name: subject.participant | ({"hand": hand} if (hand := subject.settings.hand) else {})
        for name, subject in plan.subjects.items()
    }


rule analyse:
    """One subject's tests and decoding, with movement-ave.fif and the other averages."""
    input:
        each("run", trials=RESULTS / "{subject}/{run}/work/trials.json"),
        cleaning=RESULTS / "{subject}/cleaned/cleaning.json",
        changed=changed("analyse"),
    output:
        analysis=RESULTS / "{subject}/work/analysis.json",
    params:
        settings=settings_of("epochs", "rejection", "analysis"),
        run_settings=settings_of("hand", each_run=True),
        code=code_hash("analyse"),
    log:
        RESULTS / "{subject}/logs/analyse.log",
    resources:
        mem_mb=3000,
        runtime=10,
    script:
        "../scripts/analyse.py"


rule analyse_group:
    """Grand averages and tests across the subjects, and the tables for a mixed model."""
    input:
        each(
            "subject",
            metrics=RESULTS / "{subject}/metrics.json",
            analysis=if_eeg(RESULTS / "{subject}/work/analysis.json"),
            layout=if_eeg(RESULTS / "{subject}/work/layout.json"),
        ),
        each("subject", "run", trials=RESULTS / "{subject}/{run}/work/trials.json"),
        changed=changed("analyse_group"),
    output:
        group=RESULTS / "work/group.json",
        single_trials=RESULTS / "single_trials.csv",
        subjects=RESULTS / "subjects.csv",
    params:
        settings=settings_of("analysis"),
        participants=participants,
        code=code_hash("analyse_group"),
    log:
        RESULTS / "logs/analyse_group.log",
    resources:
        mem_mb=3000,
        runtime=10,
    script:
        "../scripts/analyse_group.py"
