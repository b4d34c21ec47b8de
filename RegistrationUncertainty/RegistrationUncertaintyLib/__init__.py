"""Where a registration is wrong, by how many millimetres, and what that does to contours and dose.

>>> import RegistrationUncertaintyLib as ru
>>> result = ru.assess("fixed.nrrd", "moving.nrrd", "transform.h5", output="result")
>>> result.summary["statistics"]["mean_mm"]

The names load on first use, so that Slicer can import the scene layer without numba.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "results.errors",
    "Result": "results.folder",
    "UncertaintyError": "results.errors",
    "assess": "jobs.assess",
    "audit": "jobs.check",
    "check": "jobs.check",
    "demo": "jobs.demo",
    "evaluate": "jobs.evaluate",
    "probe": "results.probe",
    "propagate": "jobs.propagate",
    "run_cohort": "cohort.run",
    "train": "jobs.train",
    "undo_recalibration": "jobs.check",
    "write_report": "jobs.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
