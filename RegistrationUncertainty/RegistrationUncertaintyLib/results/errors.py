"""The product's exceptions. A message is one line that names the cause and the remedy."""

import errno


class UncertaintyError(Exception):
    """A job could not be finished. The command line exits with status 1."""


class InputError(UncertaintyError, ValueError):
    """Something that the user gave cannot be used. The command line exits with status 2."""


class ElastixError(UncertaintyError):
    """elastix failed, crashed or hung."""


def explain(error: BaseException) -> str:
    """The line to show for an error, with a remedy where the machine ran out of something."""
    if isinstance(error, MemoryError):
        return "Out of memory; close other programs, or crop the images."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{error}; free some disk space, or write to another disk."
    return str(error)
