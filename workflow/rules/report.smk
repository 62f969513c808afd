from pollex.config.settings import DATASET_KEYS, Settings
from pollex.workflow.failures import causes

# All that bear on a subject's results, so that another subject or export reruns none.
REPORTED = set(Settings.model_fields) - {*DATASET_KEYS, "export", "user", "skip"}


def failure_causes(wildcards):
    """By subject, with "" for the dataset's own jobs."""
    found = {name: plan.public(text, name) for name, text in causes(plan.failures).items()}
    for name, page in look_pages().items():
        found[name] += f"\nIn the project's folder, {page} shows what the cameras saw."
    return found


def subject_findings(wildcards):
    """The kind and message of what no stage can know, such as that another run failed."""
    lost = [each for each in plan.failures if each.subject == wildcards.subject and each.runs]
    texts = dict.fromkeys(plan.public(each.cause, each.subject) for each in lost)
    subject = plan.subject(wildcards)
    found = [[each.kind, plan.public(each.message, subject.name)] for each in subject.findings]
    return found + [["run_failed", f"A run is left out. {text}"] for text in texts]


rule report_subject:
    """The subject's page, with its figures beside it, metrics.json and the settings."""
    input:
        each(
            "run",
            "camera",
            videos=videos_of,
            scans=RESULTS / "{subject}/{run}/work/scan-{camera}.parquet",
        ),
        each(
            "run",
            calibration=calibration_of,
            agreement=RESULTS / "{subject}/{run}/work/agreement.json",
            timeline=RESULTS / "{subject}/{run}/work/timeline.parquet",
            motion=RESULTS / "{subject}/{run}/work/motion.parquet",
            positions=RESULTS / "{subject}/{run}/work/positions.parquet",
            trials=RESULTS / "{subject}/{run}/work/trials.json",
        ),
        layout=RESULTS / "{subject}/work/layout.json",
        comparison=RESULTS / "{subject}/work/comparison.json",
        epochs=if_eeg(RESULTS / "{subject}/epochs.csv"),
        muscle=if_eeg(RESULTS / "{subject}/work/muscle.json"),
        analysis=if_eeg(RESULTS / "{subject}/work/analysis.json"),
        changed=changed("report_subject"),
    output:
        report=report(
            RESULTS / "{subject}/report.html", category="Subjects", labels={"subject": "{subject}"}
        ),
        metrics=RESULTS / "{subject}/metrics.json",
        config=RESULTS / "{subject}/config.yaml",
    params:
        settings=settings_of(*REPORTED),
        run_settings=settings_of(*REPORTED, each_run=True),
        simulated=is_simulated,
        findings=subject_findings,
        code=code_hash("report_subject"),
    log:
        RESULTS / "{subject}/logs/report_subject.log",
    resources:
        mem_mb=1500,
        runtime=10,
    script:
        "../scripts/report_subject.py"


rule report_dataset:
    """The dataset's page, with its figures beside it, and metrics.json."""
    input:
        each("subject", metrics=RESULTS / "{subject}/metrics.json"),
        group=lambda wildcards: plan.find(RESULTS / "work/group.json", wildcards),
        changed=changed("report_dataset"),
    output:
        report=report(RESULTS / "report.html", category="Dataset"),
        metrics=RESULTS / "metrics.json",
    params:
        failures=failure_causes,
        simulated=is_simulated,
        code=code_hash("report_dataset"),
    log:
        RESULTS / "logs/report_dataset.log",
    resources:
        mem_mb=800,
        runtime=10,
    script:
        "../scripts/report_dataset.py"
