"""A strict stand-in for the Slicer application: real MRML and real Qt, with PythonQt's rules enforced.

It says nothing about Slicer's own layout of the window, object ownership or threads.
"""

import os

import pytest

os.environ["QT_QPA_PLATFORM"] = "offscreen"

# The wheel links to system libraries. A machine without them skips these tests, but CI must not.
if not os.environ.get("CI"):
    pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)
