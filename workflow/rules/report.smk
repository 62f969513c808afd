from pollex.config.settings import DATASET_KEYS, Settings
from pollex.workflow.failures import GROUP, causes

# All that bear on a subject's results, so that another subject or export reruns none.
REPORTED = set(Settings.model_fields) - {*DATASET_KEYS, "export", "user", "skip"}


def failure_causes(wildcards):
    """By subject, with "" for the dataset's own jobs."""
    found = {name: plan.public(text, name) for name, text in causes(plan.failures).items()}
    for name, page in look_pages().items():
        found[name] += f"\nIn the project's folder, {page} shows what the cameras saw."
    return found


def participants(wildcards):
    """By subject, its row of participants.tsv, and its hand if the config states that."""
    return {
        name: subject.participant | ({"hand": hand} if (hand := subject.settings.hand) else {})
        for name, subject in plan.subjects.items()
    }


def subject_findings(wildcards):
    """The kind and message of what no stage can know, such as that another run failed."""
    lost = [each for each in plan.failures if each.subject == wildcards.subject and each.runs]
    texts = dict.fromkeys(plan.public(each.cause, each.subject) for each in lost)
    subject = plan.subject(wildcards)
    found = [[each.kind, plan.public(each.message, subject.name)] for each in subject.findings]
    return found + [["run_failed", f"A run is left out. {text}"] for text in texts]


of_cameras = each(
    "run", "camera", videos=videos_of, scans=RESULTS / "{subject}/{run}/work/scan-{camera}.parquet"
)
of_runs = each(
    "run",
    calibration=calibration_of,
    agreement=RESULTS / "{subject}/{run}/work/agreement.json",
    timeline=RESULTS / "{subject}/{run}/work/timeline.parquet",
    motion=RESULTS / "{subject}/{run}/work/motion.parquet",
    positions=RESULTS / "{subject}/{run}/work/positions.parquet",
    trials=RESULTS / "{subject}/{run}/work/trials.json",
    eeg=eeg_of,
)
of_subject = {
    "layout": RESULTS / "{subject}/work/layout.json",
    "comparison": RESULTS / "{subject}/work/comparison.json",
}
reported = {
    "report": report(
        RESULTS / "{subject}/report.html", category="Subjects", labels={"subject": "{subject}"}
    ),
    "metrics": RESULTS / "{subject}/metrics.json",
    "config": RESULTS / "{subject}/config.yaml",
}


rule report_subject:
    """All that follows from a subject's trials: its epochs, averages, page and figures."""
    input:
        of_cameras,
        of_runs,
        **of_subject,
        sidecars=eeg_sidecars_of,
        cleaning=RESULTS / "{subject}/cleaned/cleaning.json",
        applies=lambda w: [] if has_eeg(w) else f"an EEG of {w.subject}",
        changed=changed("report_subject"),
    output:
        **reported,
        movement=RESULTS / "{subject}/movement-epo.fif",
        pulse=RESULTS / "{subject}/pulse-epo.fif",
        movement_clean=RESULTS / "{subject}/movement-clean-epo.fif",
        pulse_clean=RESULTS / "{subject}/pulse-clean-epo.fif",
        fates=RESULTS / "{subject}/epochs.csv",
        analysis=RESULTS / "{subject}/work/analysis.json",
    params:
        settings=settings_of(*REPORTED),
        run_settings=settings_of(*REPORTED, each_run=True),
        participant=lambda wildcards: plan.subject(wildcards).participant,
        simulated=is_simulated,
        findings=subject_findings,
        code=code_hash("report_subject"),
    log:
        RESULTS / "{subject}/logs/report_subject.log",
    resources:
        mem_mb=memory_for(recorded_eeg, 11, base_mb=1500),
        runtime=30,
    script:
        "../scripts/report_subject.py"


# Snakemake passes over the rule whose input `applies` is a file that nothing makes.
use rule report_subject as report_subject_without_eeg with:
    input:
        of_cameras,
        of_runs,
        **of_subject,
        applies=lambda w: f"a lack of EEG in {w.subject}" if has_eeg(w) else [],
        changed=changed("report_subject_without_eeg"),
    output:
        **reported,
    resources:
        mem_mb=1500,
        runtime=10,


ruleorder: report_subject > report_subject_without_eeg


rule report_dataset:
    """Analyse the group, and write the dataset's page and the tables for a mixed model."""
    input:
        each(
            "subject",
            metrics=RESULTS / "{subject}/metrics.json",
            analysis=if_eeg(RESULTS / "{subject}/work/analysis.json"),
            layout=if_eeg(RESULTS / "{subject}/work/layout.json"),
        ),
        each("subject", "run", trials=RESULTS / "{subject}/{run}/work/trials.json"),
        changed=changed("report_dataset"),
    output:
        report=report(RESULTS / "report.html", category="Dataset"),
        metrics=RESULTS / "metrics.json",
        single_trials=RESULTS / "single_trials.csv",
        subjects=RESULTS / "subjects.csv",
    params:
        settings=settings_of("analysis"),
        participants=participants,
        with_group=lambda _: GROUP not in plan.lost,
        failures=failure_causes,
        simulated=is_simulated,
        code=code_hash("report_dataset"),
    log:
        RESULTS / "logs/report_dataset.log",
    resources:
        mem_mb=3000,
        runtime=20,
    script:
        "../scripts/report_dataset.py"


# Targets for parts of those jobs.


rule cut_epochs:
    input:
        lambda _: for_each(if_eeg(RESULTS / "{subject}/epochs.csv"), "subject"),


rule analyse:
    input:
        lambda _: for_each(if_eeg(RESULTS / "{subject}/work/analysis.json"), "subject"),


rule analyse_group:
    input:
        RESULTS / "single_trials.csv",
