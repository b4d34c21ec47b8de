"""Our elastix parameter maps. They work unchanged on elastix 5.0 to 5.3."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

ParameterMap = Mapping[str, Any]
"""Values are numbers, strings, or sequences of them."""

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")

_COMMON: ParameterMap = {
    "Registration": "MultiResolutionRegistration",
    "Metric": "AdvancedMattesMutualInformation",
    "NumberOfHistogramBins": 32,
    "Interpolator": "LinearInterpolator",
    "Optimizer": "AdaptiveStochasticGradientDescent",
    # elastix's default step estimation costs several times more than the iterations.
    "ASGDParameterEstimationMethod": "DisplacementDistribution",
    "NumberOfJacobianMeasurements": 2000,
    "NumberOfSamplesForExactGradient": 5000,
    "ImageSampler": "RandomCoordinate",
    "NewSamplesEveryIteration": "true",
    "RequiredRatioOfValidSamples": 0.05,
    "Resampler": "DefaultResampler",
    "ResampleInterpolator": "FinalBSplineInterpolator",
    "FinalBSplineInterpolationOrder": 0,
    "FixedInternalImagePixelType": "float",
    "MovingInternalImagePixelType": "float",
    "UseDirectionCosines": "true",
    "ErodeMask": "false",
    "WriteResultImage": "false",
    "DefaultOutputPrecision": 15,
}


def parameter_map(
    transform: str, size: Sequence[int], *, levels: int, iterations: int, seed: int, samples: int = 2000
) -> dict[str, Any]:
    """A mutual-information registration. ``size`` is the smaller image's, in voxels, x first."""
    # The faster pyramid crashes once an axis is down to a few voxels.
    pyramid = "Recursive" if min(size) >= 4 * 2**levels else "Smoothing"
    return {
        **_COMMON,
        "Transform": transform,
        "HowToCombineTransforms": "Compose",
        "NumberOfResolutions": levels,
        "MaximumNumberOfIterations": iterations,
        "NumberOfSpatialSamples": samples,
        "FixedImagePyramid": f"Fixed{pyramid}ImagePyramid",
        "MovingImagePyramid": f"Moving{pyramid}ImagePyramid",
        "RandomSeed": seed,
    }


def bspline_map(size: Sequence[int], grid_mm: float, **options: int) -> dict[str, Any]:
    """A B-spline registration with control points ``grid_mm`` apart; options as :func:`parameter_map`."""
    return parameter_map("RecursiveBSplineTransform", size, **options) | {
        "FinalGridSpacingInPhysicalUnits": grid_mm
    }


def format_parameters(parameters: ParameterMap) -> str:
    """The text of a parameter file."""
    lines = []
    for key, value in parameters.items():
        values = value if isinstance(value, list | tuple) else [value]
        words = (f'"{v}"' if isinstance(v, str) and not _NUMBER.fullmatch(v) else str(v) for v in values)
        lines.append(f"({key} {' '.join(words)})\n")
    return "".join(lines)
