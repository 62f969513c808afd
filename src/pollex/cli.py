"""The `pollex` command. Each subcommand imports what it needs only when it runs."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pollex.errors import PollexError

if TYPE_CHECKING:
    from pollex.workflow.project import Project


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads cost more than they save
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be in any encoding
    options = _parser().parse_args(arguments)
    try:
        return options.run(options) or 0
    except PollexError as error:
        print(error, file=sys.stderr)
    except OSError as error:
        print(f"{error}. Check the path, its permissions and the free space.", file=sys.stderr)
    return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pollex", description="Tools beside the pipeline, which `snakemake --cores 8` runs."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    config = argparse.ArgumentParser(add_help=False)
    config.add_argument(
        "--configfile", type=Path, action="append", default=[], help="settings that differ"
    )
    project = argparse.ArgumentParser(add_help=False, parents=[config])
    project.add_argument("--config", nargs="+", default=[], metavar="KEY=VALUE", help="settings")
    project.add_argument("-d", "--directory", type=Path, default=Path(), help="the project")

    init = commands.add_parser("init", help="make a new project")
    init.add_argument("directory", type=Path)
    init.set_defaults(run=_init)

    check = commands.add_parser("check", parents=[project], help="list the data and its faults")
    check.add_argument("folder", type=Path, nargs="?", help="a project, or a folder of subjects")
    check.set_defaults(run=_check)

    look = commands.add_parser("look", parents=[project], help="show what a run's files give")
    look.add_argument("folder", type=Path, help="a run's folder, or a subject's")
    look.add_argument("-o", "--output", type=Path, help="default: a page in the project's look/")
    look.set_defaults(run=_look)

    track = commands.add_parser("track", parents=[config], help="track one video into a table")
    track.add_argument("video", type=Path)
    track.add_argument("-o", "--output", type=Path, required=True, help="the CSV file to write")
    track.set_defaults(run=_track)

    clip = commands.add_parser("clip", parents=[project], help="one trial as a video")
    clip.add_argument("subject")
    clip.add_argument("run_name", metavar="run")
    clip.add_argument("trial", type=int)
    clip.add_argument("-o", "--output", type=Path, help="default: SUBJECT_RUN_trial-N.mp4")
    clip.set_defaults(run=_clip)
    return parser


def _init(options: argparse.Namespace) -> None:
    from pollex.workflow.project import create_project

    create_project(options.directory)
    print(
        f"Made {options.directory}. Put a folder for each subject in its data/ (or nothing, for "
        "a simulated demo), and run `snakemake --cores 8` there."
    )


def _check(options: argparse.Namespace) -> int:
    from pollex.inventory import take_inventory
    from pollex.workflow.project import is_project

    typed = {}
    if options.folder and is_project(options.folder):
        options.directory = options.folder
    elif options.folder:
        typed["data_dir"] = str(options.folder.absolute())
    lines, problems = take_inventory(_enter_project(options, typed))
    print(*lines, "", sep="\n")
    print(f"{len(problems)} to put right:" if problems else "Nothing is missing; all files open.")
    print(*(f"  {problem}" for problem in problems), sep="\n", end="\n" if problems else "")
    print(
        "Only names and headers were read: not the pictures, the marker, the lamp or the trigger's "
        "match. `pollex look RUN_FOLDER` shows those."
    )
    return bool(problems)


def _look(options: argparse.Namespace) -> None:
    from pollex.config.loading import load_settings, read_typed
    from pollex.look import write_look
    from pollex.look.folder import page_path, project_of, runs_in

    folder = Path(os.path.abspath(options.folder))  # noqa: PTH100  (a link keeps its own name)
    output = options.output and options.output.absolute()
    configs = [path.absolute() for path in options.configfile]
    os.chdir(project_of(folder) if options.directory == Path() else options.directory)
    settings = load_settings([*Path().glob("config.yaml"), *configs], read_typed(options.config))
    subject, runs = runs_in(folder, settings)
    name = f"{subject}/{runs[0].name}" if len(runs) == 1 else subject
    page = page_path(output, name, folder, settings)
    in_dataset = runs[0].settings.data_dir == settings.data_dir
    for each in write_look(runs, subject, page, in_dataset=in_dataset, threads=os.cpu_count() or 1):
        print(f"{each.state:<12}{each.run}, {each.part}: {each.text}")
    print(f"Wrote {page}")


def _track(options: argparse.Namespace) -> None:
    gc.disable()  # searching the libraries for garbage would be a tenth of the work on a tape
    from pollex.tracking import track_to_csv

    gc.freeze()
    gc.enable()
    video, tracking = None, None
    if options.configfile:
        from pollex.config.loading import load_settings

        settings = load_settings(options.configfile)
        video, tracking = settings.video, settings.tracking
    track_to_csv(options.video, options.output, video, tracking)


def _clip(options: argparse.Namespace) -> None:
    from pollex.clip import clip_trial

    name = f"{options.subject}_{options.run_name.replace('/', '_')}_trial-{options.trial}.mp4"
    output = (options.output or Path(name)).absolute()
    project = _enter_project(options, {"subjects": []})
    clip_trial(project, options.subject, options.run_name, options.trial, output)
    print(f"Wrote {output}")


def _enter_project(options: argparse.Namespace, typed: dict[str, Any]) -> "Project":
    """Change to the project's folder, where its config's paths start, as Snakemake does."""
    from pollex.config.loading import read_typed
    from pollex.workflow.project import open_project

    if not options.directory.is_dir():
        raise PollexError(f"{options.directory} is not a folder. Name the project's folder.")
    configs = [path.absolute() for path in options.configfile]
    os.chdir(options.directory)
    return open_project(configs, read_typed(options.config) | typed)
