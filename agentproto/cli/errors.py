"""The exception that ends a command with exit status 2."""


class CommandError(Exception):
    """A command could not run. A problem in the content of a file is a `Finding` instead."""
