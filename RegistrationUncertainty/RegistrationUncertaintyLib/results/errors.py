"""The product's exceptions. A message is one line that names the cause and the remedy."""


class UncertaintyError(Exception):
    """A job could not be finished. The command line exits with status 1."""


class InputError(UncertaintyError, ValueError):
    """Something that the user gave cannot be used. The command line exits with status 2."""


class ElastixError(UncertaintyError):
    """elastix failed, crashed or hung."""
