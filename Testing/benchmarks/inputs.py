"""How far the predicted error at the lung pair's landmarks moves when the pair is stored another way.

python Testing/benchmarks/inputs.py [PRESET [TRANSFORM ...]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from public import LUNG

from RegistrationUncertaintyLib.inputs.images import read_scan
from RegistrationUncertaintyLib.inputs.landmarks import read_landmarks
from RegistrationUncertaintyLib.inputs.transforms import read_transform
from RegistrationUncertaintyLib.results.grid import Volume
from RegistrationUncertaintyLib.working.displacement import displacement_of

sys.path.append(str(Path(__file__).parents[1]))
from input_kinds import KINDS, Problem


def main(preset="quick", *transforms):
    fixed, moving = (read_scan(LUNG / f"{role}.nrrd", role) for role in ("fixed", "moving"))
    points = read_landmarks(LUNG / "fixed_landmarks.csv", fixed.grid)
    for name in transforms or ("elastix_10mm.h5", "local_failure.nrrd", "linear.tfm"):
        transform = read_transform(LUNG / "transforms" / name, fixed.grid, moving.grid)
        problem = Problem(fixed, moving, Volume(displacement_of(transform, fixed.grid), fixed.grid), points)
        clean = problem.predicted(preset)
        print(f"{name}: mean predicted error {clean.mean():.2f} mm; mean absolute difference, mm:")
        for kind in KINDS:
            with tempfile.TemporaryDirectory() as folder:
                difference = np.abs(kind(problem, Path(folder)).predicted(preset) - clean)
            print(f"  {kind.__name__.replace('_', ' '):32} {difference.mean():.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
