"""One feature through the scene logic, for ``speed.py``. It prints the seconds that the call took.

Slicer has loaded itself and the volumes before a user calls the logic, so that part is not timed.
"""

import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from mrml_scene import add_points, load_transform, load_volume, new_scene
from RegistrationUncertaintyLib.scene import AssessmentLogic


def main(folder, features):
    scene = new_scene()
    logic, transform = AssessmentLogic(scene), load_transform(scene, folder / "transform.h5")
    fixed, moving, dose = (
        load_volume(scene, folder / f"{name}.nrrd") for name in ("fixed", "moving", "dose")
    )
    labels = load_volume(scene, folder / "labels.nrrd", labels=True) if "labels" in features else None
    points = np.loadtxt(folder / "points.csv", delimiter=",", skiprows=1)
    markups = add_points(scene, points) if "points" in features else None
    calls = {
        "register": lambda: logic.assess(fixed, moving, register=True, preset="quick"),
        "labels": lambda: logic.propagate(result, movingLabels=labels),
        "dose": lambda: logic.propagate(result, movingDose=dose),
        "intensity": lambda: logic.propagate(result, intensity=True),
        "points": lambda: logic.propagate(result, movingPoints=markups),
        "probe": lambda: logic.probe(result, points[0] * [-1, -1, 1]),
        "report": lambda: logic.saveReport(result, folder / "report.html"),
        "train": lambda: logic.train(
            None, folder / "model.npz", preset="quick", volumes=[fixed], deformations=2, overwrite=True
        ),
    }
    for feature in features:
        start = time.perf_counter()
        if feature in calls:
            calls[feature]()
        else:
            result = logic.assess(fixed, moving, transform, preset=feature)
        print(time.perf_counter() - start)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
