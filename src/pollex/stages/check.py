"""The job of a subject whose files cannot be sorted: it fails, so that the others can run."""

from pollex.errors import PollexError


def refuse(*, problems: list[str]) -> None:
    raise PollexError("\n".join(problems))
