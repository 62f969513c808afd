"""With no data, the demo's subjects are simulated into data/demo."""

DEMO = plan.project.settings.data_dir

for name in plan.project.subjects if plan.project.demo_files else ():
    simulate = f"simulate_{name.replace('-', '_')}"

    rule:
        name:
            simulate
        input:
            changed=changed(simulate, root=DEMO),
        output:
            [file for file in plan.project.demo_files if file.is_relative_to(DEMO / name)],
        params:
            subject=name,
            root=str(DEMO),
            code=code_hash("simulate"),
        log:
            RESULTS / name / "logs/simulate.log",
        resources:
            mem_mb=600,
            runtime=10,
        script:
            "../scripts/simulate.py"
