"""elastix's TransformParameters files, with the initial transforms that they link to."""

from __future__ import annotations

import os
import re
from pathlib import Path, PureWindowsPath

import numpy as np
import SimpleITK as sitk

from ..results.errors import InputError
from ..results.grid import Array, Grid, Volume
from ..results.working_grid import working_grid
from ..working.displacement import displacement_of
from .elastix_files import TRANSFORMS, load_parameters
from .guards import LONGEST_AXIS, itk_reading
from .itk_files import read_itk_transform
from .itk_transforms import affine_transform, chained, field_transform, in_3d

_LINEAR = {
    "TranslationTransform": (lambda: sitk.TranslationTransform(2), lambda: sitk.TranslationTransform(3)),
    "EulerTransform": (sitk.Euler2DTransform, sitk.Euler3DTransform),
    "SimilarityTransform": (sitk.Similarity2DTransform, sitk.Similarity3DTransform),
    "AffineTransform": (lambda: sitk.AffineTransform(2), lambda: sitk.AffineTransform(3)),
}
_LONGEST_CHAIN = 100


def read_elastix_transform(
    source: str | os.PathLike[str], images: tuple[Grid, Grid] | None = None
) -> sitk.Transform:
    """The whole chain that ends in this file, as a 3D transform from fixed to moving LPS points.

    ``images`` are the fixed and moving grids. A chain made without direction cosines needs them.
    """
    stages = _chain(Path(source).absolute())
    if images and stages[-1].dimension == 2 and images[0].shape[0] > 1:
        raise InputError(f"{source} is 2D, but the images are 3D; give the transform that was made for them.")
    upright = images is not None and stages[-1].text("UseDirectionCosines", "true") == "false"
    with itk_reading(str(source), "or a file that it links to holds impossible values; run elastix again."):
        transform = stages[0].transform()
        for stage in stages[1:]:
            if stage.text("HowToCombineTransforms", "Compose") == "Compose":
                transform = chained([transform, stage.transform()])
            else:
                grid = working_grid(stage.fixed_grid())
                total = displacement_of(transform, grid) + displacement_of(stage.transform(), grid)
                transform = field_transform(Volume(total, grid))
    if images and upright:
        before, after = _without_direction(images[0]), np.linalg.inv(_without_direction(images[1]))
        return chained([affine_transform(before), transform, affine_transform(after)])
    return transform


def _without_direction(grid: Grid) -> Array:
    """From LPS to where elastix puts an image whose direction it ignores."""
    return Grid.axial(grid.shape, grid.spacing, grid.origin).affine @ np.linalg.inv(grid.affine)


def _chain(path: Path) -> list[_Stage]:
    """The stages, the first to act first."""
    stages = [_Stage(path)]
    while True:
        stage = stages[0]
        # elastix 5.2 dropped the "s".
        newer = stage.text("InitialTransformParameterFileName", "NoInitialTransform")
        link = stage.text("InitialTransformParametersFileName", newer)
        if link in ("NoInitialTransform", ""):
            return stages
        if len(stages) == _LONGEST_CHAIN:
            raise InputError(
                f"The initial transforms of {path} link to each other in a circle; correct them."
            )
        stages.insert(0, _Stage(_linked_file(stage.path, link)))


def _linked_file(path: Path, link: str) -> Path:
    """Find ``link`` near ``path`` first: the folder may have moved, and the old one hold a later run."""
    parts = [part for part in PureWindowsPath(link).parts if not PureWindowsPath(part).anchor] or [link]
    stages = [re.fullmatch(r"TransformParameters\.(\d{1,9})\.\w+", name) for name in (path.name, parts[-1])]
    # A file beside this one with the same or a higher number is no earlier stage, whatever its name.
    beside = not (stages[0] and stages[1] and int(stages[1][1]) >= int(stages[0][1]))
    candidates = [path.parent / parts[-1]] * beside
    for folder in list(path.parents)[:4]:
        candidates += [folder.joinpath(*parts[start:]) for start in range(len(parts) - 1)]
    for candidate in [*candidates, path.parent / link]:
        if os.path.isfile(candidate) and not candidate.samefile(path):  # noqa: PTH113 (it never raises)
            return candidate
    raise InputError(f"{path} needs the file {link!r}, which is missing; copy it there or correct the link.")


class _Stage:
    """One file of a chain."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Since elastix 5.1 an initial transform may be an ITK file.
        itk_file = path.suffix.lower() in (".tfm", ".h5", ".hdf5", ".mat")
        self.parameters = {"Transform": ["File"]} if itk_file else load_parameters(path)
        self.dimension = 2 if self.text("FixedImageDimension", "3") == "2" else 3

    def text(self, key: str, default: str) -> str:
        return (self.parameters.get(key) or [default])[0]

    def numbers(self, key: str, count: int, default: Array | None = None) -> Array:
        try:
            values = np.array(self.parameters.get(key, default), float).reshape(count)
            if np.all(abs(values) < 1e9):
                return values
        except ValueError:
            pass
        raise InputError(f"{self.path} does not give {count} numbers for {key}; give elastix's whole result.")

    def transform(self) -> sitk.Transform:
        """This stage alone, in 3D."""
        kind = self.text("Transform", "")
        if kind == "File":
            link = self.text("TransformFileName", "")
            file = _linked_file(self.path, link) if link else self.path
            return in_3d(read_itk_transform(file, str(file)))
        if kind not in TRANSFORMS or self.text("UseCyclicTransform", "false") == "true":
            raise InputError(
                f"{self.path} holds a {kind!r}, which cannot be read; "
                "make a field of it with transformix -def all."
            )
        if "TransformParameters" not in self.parameters:
            raise InputError(f"{self.path} holds settings, not a result; give a TransformParameters file.")
        return in_3d(self._linear(kind) if kind in _LINEAR else self._bspline())

    def fixed_grid(self) -> Grid:
        size, origin, spacing, direction = self._geometry("")
        n = self.dimension
        axes = np.eye(3) * spacing.min()
        axes[:n, :n] = (
            direction * spacing if self.text("UseDirectionCosines", "true") == "true" else np.diag(spacing)
        )
        return Grid.from_axes([*size, 1][2::-1], axes[:, ::-1], [*origin, 0][:3])

    def _geometry(self, prefix: str) -> tuple[Array, Array, Array, Array]:
        """Size, origin, spacing and direction matrix, in ITK's axis order."""
        n = self.dimension
        size, origin, spacing = (self.numbers(prefix + key, n) for key in ("Size", "Origin", "Spacing"))
        # elastix lists a direction column by column.
        direction = self.numbers(f"{prefix}Direction", n * n, np.eye(n)).reshape(n, n).T
        fits = np.all(
            (size >= 1) & (size <= LONGEST_AXIS) & (size % 1 == 0) & (spacing > 1e-6) & (size * spacing < 1e6)
        )
        if not fits or not 0.1 < abs(np.linalg.det(direction)) < 10:
            raise InputError(f"{self.path} has an impossible {prefix}Size, spacing or direction; correct it.")
        origin = origin + direction @ (spacing * self.numbers(f"{prefix}Index", n, np.zeros(n)))
        return size, origin, spacing, direction

    def _linear(self, kind: str) -> sitk.Transform:
        transform = _LINEAR[kind][self.dimension - 2]()
        if kind != "TranslationTransform":
            transform.SetCenter(self.numbers("CenterOfRotationPoint", self.dimension).tolist())
        if isinstance(transform, sitk.Euler3DTransform):
            transform.SetComputeZYX(self.text("ComputeZYX", "false") == "true")
        transform.SetParameters(self.numbers("TransformParameters", len(transform.GetParameters())).tolist())
        return transform

    def _bspline(self) -> sitk.Transform:
        size, origin, spacing, direction = self._geometry("Grid")
        shape = [int(n) for n in size[::-1]]
        order = int(self.numbers("BSplineTransformSplineOrder", 1, np.array(3))[0])
        if not 1 <= order <= min(3, min(shape) - 1):
            raise InputError(f"{self.path} has too few control points for its spline order; correct it.")
        coefficients = self.numbers("TransformParameters", self.dimension * int(size.prod()))
        images = [
            sitk.GetImageFromArray(part.reshape(shape)) for part in np.split(coefficients, self.dimension)
        ]
        for image in images:
            image.SetOrigin(origin.tolist())
            image.SetSpacing(spacing.tolist())
            image.SetDirection(direction.ravel().tolist())
        return sitk.BSplineTransform(images, order)
