"""The exceptions that users are meant to read."""


class InputError(Exception):
    """A file or setting cannot be used. The message names the place and the cure."""


class OutOfTimeError(Exception):
    """The time limit has passed, and all work so far is saved."""
