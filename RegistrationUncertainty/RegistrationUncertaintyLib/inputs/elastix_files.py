"""elastix's parameter files, and the checks that spare a registration from failing late."""

import os
import re
import tomllib
from pathlib import Path

from ..results.errors import InputError
from .guards import read_text

Parameters = dict[str, list[str]]

_MOST_BYTES = 500e6
_ENTRY = re.compile(r'\(\s*(\w+)((?:"[^"]*+"|[^"()]++)*+)\)\s*(?://.*)?')
_VALUE = re.compile(r'"([^"]*)"|([^\s"]+)')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)

# What can be read back, so that no registration is run in vain.
TRANSFORMS = (
    "TranslationTransform",
    "EulerTransform",
    "SimilarityTransform",
    "AffineTransform",
    "BSplineTransform",
    "RecursiveBSplineTransform",
)
# The least and the most that make sense.
_RANGES = {
    "NumberOfResolutions": (1, 16),
    "MaximumNumberOfIterations": (0, 1e6),
    "NumberOfSpatialSamples": (1, 1e8),
    "NumberOfHistogramBins": (2, 4096),
    "FinalGridSpacingInPhysicalUnits": (1e-4, 1e5),
    "FinalGridSpacingInVoxels": (0.1, 1e5),
    "GridSpacingSchedule": (1e-2, 1e4),
    "BSplineTransformSplineOrder": (1, 3),
}


def parse_parameters(text: str, name: str = "The elastix parameter file") -> Parameters:
    """Each ``(Name value ...)`` line's values, without their quotes."""
    parameters: Parameters = {}
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith("//"):
            continue
        if not (entry := _ENTRY.fullmatch(line)):
            raise InputError(f'{name}, line {number}, is cut off or not like (Name "text" 1.5); correct it.')
        key, values = entry.groups()
        if key in parameters:
            raise InputError(f"{name}, line {number}, sets {key} a second time; remove one of the two.")
        parameters[key] = [a or b for a, b in _VALUE.findall(values)] if '"' in values else values.split()
    return parameters


def load_parameters(path: Path) -> Parameters:
    """Any file of elastix, in its own syntax or in the TOML of its newer releases."""
    text = read_text(path, _MOST_BYTES)
    if path.suffix.lower() != ".toml":
        return parse_parameters(text, str(path))
    try:
        entries = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML ({error}); correct it.") from error
    lists = {key: value if isinstance(value, list) else [value] for key, value in entries.items()}
    return {key: [str(v).lower() if isinstance(v, bool) else str(v) for v in lists[key]] for key in lists}


def read_parameters(source: str | os.PathLike[str]) -> Parameters:
    """A user's settings for one stage of a registration, checked before any work is done."""
    path = Path(source)
    parameters = load_parameters(path)
    if "TransformParameters" in parameters:
        raise InputError(f"{path} is a registration's result, not its settings; give it as the transform.")
    for key in ("Transform", "Metric", "Optimizer"):
        if not parameters.get(key):
            raise InputError(f"{path} names no {key}; give a complete elastix parameter file.")
    if parameters["Transform"][0] not in TRANSFORMS:
        raise InputError(
            f"{path} asks for the {parameters['Transform'][0]!r}; choose one of {', '.join(TRANSFORMS)}."
        )
    for key, values in parameters.items():
        _check_values(path, key, values)
    if {"FinalGridSpacingInVoxels", "FinalGridSpacingInPhysicalUnits"} <= parameters.keys():
        raise InputError(f"{path} gives the final grid spacing both in voxels and in mm; remove one of them.")
    return parameters


def _check_values(path: Path, key: str, values: list[str]) -> None:
    if not values:
        raise InputError(f"{path} gives no value for {key}; add one, or remove the line.")
    least, most = _RANGES.get(key, (None, 0))
    for value in values:
        if re.fullmatch(r"-?\d+,\d*", value):
            raise InputError(f"{path} has a comma in {key} {value}; use decimal points, and spaces between.")
        if least is not None and not (_NUMBER.fullmatch(value) and least <= float(value) <= most):
            raise InputError(f"{path} sets {key} to {value!r}; give a number from {least:g} to {most:g}.")
