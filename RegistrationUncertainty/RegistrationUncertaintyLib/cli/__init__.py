"""The ``registration-uncertainty`` command. Each sub-command passes its options to one Python function."""

from .program import main

__all__ = ["main"]
