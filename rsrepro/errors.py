"""The exceptions that users are meant to read."""


class InputError(Exception):
    """A file or setting cannot be used. The message names the place and the cure."""


class RunFailedError(InputError):
    """One run cannot go on. The other runs of its table can."""


class OutOfTimeError(Exception):
    """The time limit has passed, and all work so far is saved."""
