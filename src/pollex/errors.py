"""The one error that users are meant to see."""


class PollexError(Exception):
    """A fault in the input or the settings: names the file, the cause and what to do.

    The workflow and the command print it without a traceback, and add the subject and run.
    """
