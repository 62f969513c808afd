rule check:
    """Fails for a subject whose files are missing or ambiguous. No other subject needs it."""
    output:
        checked_file=result(paths.CHECKED),
    params:
        job=plan.job("check.refuse", problems=lambda wildcards: plan.subject(wildcards).problems),
    log:
        result("{subject}/logs/check.log"),
    resources:
        mem_mb=200,
        runtime=1,
    threads: 1
    script:
        "../scripts/run_stage.py"


for name in plan.subjects if plan.demo_files else ():

    rule:
        name:
            f"simulate_{name.replace('-', '_')}"
        output:
            files=[str(path) for path in plan.demo_files if name in path.parts[-3:]],
        params:
            job=plan.job("demo.simulate", subject=name),
        log:
            result("{subject}/logs/simulate.log", subject=name),
        resources:
            mem_mb=600,
            runtime=10,
        threads: 1
        script:
            "../scripts/run_stage.py"
