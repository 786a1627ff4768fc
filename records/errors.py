"""The error that users are meant to read."""


class ForeshockError(Exception):
    """A problem that the user can put right. The command line prints the message alone, with no traceback."""
