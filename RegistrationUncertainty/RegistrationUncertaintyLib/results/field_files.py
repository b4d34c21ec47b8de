"""The ensemble fields' names in a result folder. ``docs/fields.md`` describes every file."""

SOURCES = ("calibrated", "ensemble", "walker")
SAMPLES = 64
"""How many calibrated fields are drawn by default."""

LABELS = "labels"
MOST_LIKELY_LABEL = "most_likely_label.nrrd"
LABEL_ENTROPY = "label_entropy.nrrd"
CONTOURS = "contours.seg.nrrd"
STRUCTURE_TABLE = "structures.csv"

CONTOUR_LEVELS = {"p05": 0.05, "p50": 0.5, "p95": 0.95}
"""A contour's segment id is the structure's id, an underscore and one of these keys."""

STRUCTURE_COLUMNS = (
    "id",
    "name",
    "volume_ml",
    "volume_low_ml",
    "volume_high_ml",
    "propagated_volume_ml",
    "expected_dice",
    "mean_error_mm",
    "p95_error_mm",
    "correct_share",
    "poor_share",
    "wrong_share",
    "undecided_share",
    "not_assessed_share",
    "folded_share",
)

INTENSITY = "intensity"
DOSE = "dose"
DVH_TABLE = "dvh.csv"
DVH_PLOT = "dvh.svg"
DOSE_TABLE = "dose_metrics.csv"

POINTS = "points"
POINTS_ARRAYS = "points/points.npz"
POINTS_TABLE = "points/points.csv"
POINTS_POLYDATA = "points/mean.vtk"

# Inputs on their own grids, for the probe and for later propagations.
MOVING_LABELS = "state/moving_labels.nrrd"
FIXED_LABELS = "state/fixed_labels.nrrd"
MOVING_DOSE = "state/moving_dose.nrrd"

RAW_POSTERIOR = "state/posterior.nrrd"
"""The ensemble or the walker as a table, while it is the source. Calibrated samples are never stored."""
