from pollex.workflow.job import Job

import csv

from pollex.text import as_text

# The cells pass through as text, which spares the import of pandas.
with Job(snakemake) as job:
    runs = [(name, *run) for name, own in job.input.trials.items() for run in own.items()]
    columns = dict.fromkeys(["subject", "run"])
    for *_, path in runs:
        with path.open(encoding="utf-8", newline="") as file:
            columns |= dict.fromkeys(next(csv.reader(file)))
    if not runs:
        from pollex.motion.results import COLUMNS

        columns |= dict.fromkeys(COLUMNS)

    with job.output.table.open("w", encoding="utf-8", newline="") as whole:
        writer = csv.DictWriter(whole, list(columns), lineterminator="\n")
        writer.writeheader()
        for subject, run, path in runs:
            place = {"subject": as_text(subject), "run": as_text(run)}
            with path.open(encoding="utf-8", newline="") as file:
                writer.writerows(place | row for row in csv.DictReader(file))
