"""The assessment on an MRML scene: nodes to job files, the worker process, and result files to nodes.

Nothing here needs Qt or the application, so it also runs on the ``slicer-core`` wheel.
"""

from .assessment import Assessment, Fields, Layer, Region
from .job import Job
from .logic import AssessmentLogic

__all__ = ["Assessment", "AssessmentLogic", "Fields", "Job", "Layer", "Region"]
