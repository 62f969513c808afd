from pydantic_core import to_jsonable_python

from pollex.workflow.failures import LOOK_PAGE, causes, circumstances, runs_to_show

LOOK = Path(LOOK_PAGE).parent


def failed_runs(name):
    return runs_to_show(choose(name, plan.project.subjects, "subject"), plan.failures)


def look_pages():
    """By subject, for those that failed."""
    names = filter(failed_runs, filter(None, causes(plan.failures)))
    pages = {name: plan.find(LOOK_PAGE, {"name": name}) for name in names}
    return {name: page for name, page in pages.items() if page}


rule look:
    """What the cameras saw in a subject's failed runs. Its files may be missing, so are no inputs."""
    input:
        changed=changed("look", root=LOOK),
    output:
        page=LOOK_PAGE,
    params:
        runs=lambda wildcards: to_jsonable_python(failed_runs(wildcards.name)),
        cause=lambda wildcards: causes(f for f in plan.failures if not f.files).get(wildcards.name),
        files=lambda wildcards: circumstances(plan.project.subjects[wildcards.name]),
        root=str(LOOK),
        code=code_hash("look"),
    log:
        LOOK / "logs/{name}.log",
    resources:
        mem_mb=1500,
        runtime=60,
    script:
        "../scripts/look.py"
