"""The one exception that users are meant to read."""


class InputError(Exception):
    """A file or setting cannot be used. The message names the place and the cure."""
