"""An assessment that needs no download: a generated phantom whose registration fails in one place."""

import os
from pathlib import Path

from ..inputs.images import to_sitk
from ..report.slices import true_beside_predicted
from ..results.folder import Result
from ..results.nrrd import write_nrrd
from ..results.phantom import make_phantom
from ..results.settings import Progress, silent
from ..results.staging import staged_folder
from .assess import assess

PICTURE = "true_and_predicted.png"
TRUE_ERROR = "true_error.nrrd"


def demo(
    output: str | os.PathLike[str] = "demo",
    *,
    preset: str = "standard",
    overwrite: bool = False,
    progress: Progress = silent,
) -> Result:
    """Assess the phantom, with its labels and dose, and draw the true error beside the predicted one.

    The phantom's files go into the result's ``inputs`` folder, for trying the other commands.
    """
    with staged_folder(Path(output), overwrite) as path:
        progress("Generating the phantom", 0.0)
        phantom = make_phantom(size=64, spacing=2.0)
        names = ("fixed", "moving", "registration", "moving_labels", "moving_dose")
        fixed, moving, transform, labels, dose = (to_sitk(getattr(phantom, name)) for name in names)
        result = assess(
            fixed, moving, transform, moving_labels=labels, moving_dose=dose, preset=preset, output=path,
            progress=progress,
        )  # fmt: skip
        for name in names:
            write_nrrd(path / "inputs" / f"{name}.nrrd", getattr(phantom, name))
        write_nrrd(path / TRUE_ERROR, phantom.true_error)
        true_beside_predicted(result, phantom.true_error, path / PICTURE)
    return Result(output)
