"""Add ensemble fields to an assessment."""

from __future__ import annotations

import math
import os

from ..fields.propagation import Request, write_fields
from ..inputs.checksums import checksum
from ..inputs.images import ImageSource, read_dose
from ..inputs.landmarks import LandmarkSource
from ..inputs.shapes import read_shape
from ..inputs.structures import read_structures
from ..report.page import write_page
from ..results.errors import InputError
from ..results.field_files import SOURCES
from ..results.folder import MOVING, Result
from ..results.sampling import Sampling
from ..results.settings import Progress, silent, within
from ..working.parallel import announcing_compilation, using_threads
from .revision import revised


def propagate(
    result: str | os.PathLike[str],
    *,
    moving_labels: ImageSource | None = None,
    moving_dose: ImageSource | None = None,
    fixed_labels: ImageSource | None = None,
    intensity: bool = False,
    threshold: float | None = None,
    moving_points: LandmarkSource | None = None,
    source: str = SOURCES[0],
    samples: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress = silent,
) -> Result:
    """Push labels, a dose, intensities or points of the moving image through an assessment's posterior.

    Inputs are in LPS mm, on any grid, and the fields lie in the fixed image. ``fixed_labels`` are drawn on
    the fixed image; the dose is measured in them, and the report compares the moving labels with them. A
    ``threshold`` implies ``intensity``. An input replaces the earlier one of its kind; with none, the
    earlier ones are propagated again. ``samples`` and ``seed`` stay as they were unless given.

    The folder changes all at once, or not at all. A given :class:`Result` is updated and returned.

    >>> fields = propagate("result", moving_labels="organs.seg.nrrd").summary["fields"]
    >>> fields["labels"]["structures"][0]["volume_low_ml"]
    """
    earlier = Result(result)
    kept = Sampling.of(earlier.summary)
    sampling = Sampling(
        source, kept.samples if samples is None else samples, kept.seed if seed is None else seed
    )
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"The threshold {threshold} is not a number; give an intensity of the moving image.")
    progress("Reading the inputs", 0.0)
    request = Request(
        labels=None if moving_labels is None else read_structures(moving_labels, "moving label map"),
        fixed_labels=None if fixed_labels is None else read_structures(fixed_labels, "fixed label map"),
        dose=None if moving_dose is None else read_dose(moving_dose),
        intensity=intensity or threshold is not None,
        threshold=None if threshold is None else float(threshold),
        points=None if moving_points is None else read_shape(moving_points, earlier.volume(MOVING).grid),
    )
    present = request.parts | set(earlier.summary.get("fields", ()))
    if not present:
        raise InputError(
            "There is nothing to propagate; give labels, a dose or points, or ask for intensities."
        )
    if request.fixed_labels and not present & {"dose", "labels"}:
        raise InputError("Fixed labels need something to measure; give the moving dose or moving labels too.")

    images = {"moving_labels": moving_labels, "moving_dose": moving_dose, "fixed_labels": fixed_labels}
    checksums = {role: {"sha256": checksum(image)} for role, image in images.items() if image is not None}
    with (
        using_threads(threads),
        announcing_compilation(progress) as progress,
        revised(result, [*images.values(), moving_points]) as copy,
    ):
        copy.summary["inputs"] |= checksums
        write_fields(copy, request, sampling, within(progress, 0.05, 0.95))
        progress("Writing the report", 0.95)
        write_page(copy)
    progress("Done", 1.0)
    return result if isinstance(result, Result) else Result(result)
