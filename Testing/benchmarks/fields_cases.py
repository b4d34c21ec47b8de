"""Registrations with structures whose true place in the fixed image is known."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from public import DATA, LUNG

import RegistrationUncertaintyLib as ru
from RegistrationUncertaintyLib.forest.model import BUNDLED
from RegistrationUncertaintyLib.inputs.checksums import checksum
from RegistrationUncertaintyLib.inputs.image_files import load_image
from RegistrationUncertaintyLib.inputs.images import read_dose, read_scan
from RegistrationUncertaintyLib.results.grid import Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.staging import staged_folder
from RegistrationUncertaintyLib.training.anatomy import Anatomy, brain, smooth_noise, trunk
from RegistrationUncertaintyLib.training.registrations import KINDS, mixed_registration
from RegistrationUncertaintyLib.training.synthetic import known_deformation, simulate_pair
from RegistrationUncertaintyLib.working.displacement import bounding_box, length
from RegistrationUncertaintyLib.working.pair import Pair
from RegistrationUncertaintyLib.working.resample import resample

_KINDS = ("none", *KINDS)


@dataclass(frozen=True)
class Case:
    """``home`` keeps the case's assessments. A generated case's ``truth`` and ``dose`` lie there too."""

    home: Path
    fixed: Path
    moving: Path
    transform: Path | None
    fixed_labels: Path
    moving_labels: Path

    def assessed(self, preset):
        """Kept for as long as the preset's model stays the same. Without a transform, elastix registers."""
        output = self.home / f"{preset}-{checksum(BUNDLED / f'{preset}.npz')[:8]}"
        if not output.exists():
            how = {"field_convention": "itk"} if self.transform else {"register": True}
            ru.assess(self.fixed, self.moving, self.transform, output=output, preset=preset, **how)
        return ru.Result(output)


def lung_cases(cache):
    """The lung pair under each of its frozen registrations."""
    scans, masks = ([LUNG / f"{role}{end}.nrrd" for role in ("fixed", "moving")] for end in ("", "_mask"))
    transforms = sorted((LUNG / "transforms").iterdir())
    return [Case(cache / f"lung {path.stem}", *scans, path, *masks) for path in transforms]


def hippocampus_cases(cache, registered):
    """Ten pairs that elastix registers, or ten pairs of other subjects with their centres aligned."""
    labels = sorted((DATA / "structures" / "hippocampus").glob("*_labels.nrrd"))[20 * registered :][:20]
    for masks in zip(labels[::2], labels[1::2], strict=True):
        scans = [path.with_name(path.name.replace("_labels", "")) for path in masks]
        home, transform = cache / scans[0].stem, None
        if not registered:
            home.mkdir(parents=True, exist_ok=True)
            fixed, moving = (read_scan(path, "fixed").grid.centre for path in scans)
            transform = home / "centres.tfm"
            sitk.WriteTransform(sitk.TranslationTransform(3, (moving - fixed).tolist()), transform)
        yield Case(home, *scans, transform, *masks)


def head_and_neck_cases(cache, patients):
    """Each patient under twelve deformations, each with another kind of registration."""
    for patient in patients:
        for turn, kind in enumerate(_KINDS):
            make = partial(_head_and_neck, patient, plain=(patient + turn) % 2)
            yield _generated(cache / f"pt{patient} {kind}", make, kind, [patient, turn])


def fitting_cases(cache):
    """Nothing here is among the judging data."""
    yield from head_and_neck_cases(cache, (201, 202))
    sarcomas = sorted((DATA / "training" / "sarcoma_ct_mr_pet").glob("*_ct.nrrd"))
    sources = {f"{path.stem} {n}": partial(_sarcoma, path, n) for n in range(2) for path in sarcomas}
    for n in range(4):
        sources |= {f"brain {n}": brain, f"lung {n}": partial(trunk, lung=True)}
        sources |= {f"liver {n}": partial(trunk, lung=False)}
    for turn, (name, source) in enumerate(sources.items()):
        kind = _KINDS[5 * turn % len(_KINDS)]
        yield _generated(cache / f"{name} {kind}", partial(_with_balls, source), kind, [7, turn])


def _generated(home, make, kind, seed):
    if not home.exists():
        rng = np.random.default_rng(seed)
        volumes = make(rng)
        pair = Pair.of(volumes["fixed"], volumes["moving"])
        truth = pair.under(resample(volumes["truth"], pair.grid))
        field = pair.displacement if kind == "none" else mixed_registration(kind, truth, rng, None)
        volumes["transform"] = Volume(np.float32(field), pair.grid)
        grid, labels = volumes["fixed"].grid, volumes["moving_labels"]
        indices = np.floor(labels.grid.to_index(grid.points() + volumes["truth"].array) + 0.5).astype(int)
        indices = np.clip(indices, 0, np.array(labels.grid.shape) - 1)
        volumes["fixed_labels"] = Volume(labels.array[tuple(np.moveaxis(indices, -1, 0))], grid)
        with staged_folder(home) as staged:
            for name, volume in volumes.items():
                write_nrrd(staged / f"{name}.nrrd", volume)
    names = ("fixed", "moving", "transform", "fixed_labels", "moving_labels")
    return Case(home, *(home / f"{name}.nrrd" for name in names))


def _head_and_neck(patient, rng, plain):
    """On the scan's own voxels, cropped around the structures. ``plain`` is smooth and free of noise."""
    stem = DATA / "training" / "head_neck_ct_dose" / f"pt{patient}"
    labels, ct = load_image(f"{stem}_labels.nrrd", "labels").volume, read_scan(f"{stem}_ct.nrrd", "moving")
    dose = read_dose(f"{stem}_dose.nrrd")
    margins = np.ceil(36 / ct.grid.spacing).astype(int)
    padding = [(margin, margin) for margin in margins]
    box = tuple(
        slice(p.start, p.stop + 2 * m) for p, m in zip(bounding_box(labels.array), margins, strict=True)
    )
    grid = ct.grid.from_axes(
        np.array(ct.grid.shape) + 2 * margins, ct.grid.axes, ct.grid.to_lps(-margins)
    ).crop(box)
    labels, ct, dose = (
        np.pad(v.array, padding, constant_values=v.array.min())[box] for v in (labels, ct, dose)
    )
    if plain:
        truth, noise = rng.uniform(1.5, 5) * smooth_noise(rng, grid, rng.uniform(25, 60), 3), 0
    else:
        # Nothing slides in a neck.
        truth, noise = (
            known_deformation(grid, rng, 1.5, Volume(np.zeros(grid.shape), grid)),
            rng.uniform(5, 30),
        )
    fixed = resample(Volume(ct, grid), grid, truth)
    fixed, moving = (np.float32(scan + rng.normal(0, noise, grid.shape)) for scan in (fixed, ct))
    arrays = {"fixed": fixed, "moving": moving, "truth": truth, "moving_labels": labels, "dose": dose}
    return {name: Volume(array, grid) for name, array in arrays.items()}


def _sarcoma(ct, modality, rng):
    scan = read_scan(ct.with_name(ct.name.replace("_ct", "_mr_t1")) if modality else ct, "fixed")
    return Anatomy(scan, scan)


def _with_balls(source, rng):
    """Structures of 10 to 50 mm in the brighter parts of an anatomy, and a dose that varies smoothly."""
    pair = simulate_pair(source(rng), rng)
    grid, points = pair.moving.grid, pair.moving.grid.points()
    inner = (np.abs(grid.to_index(points) / grid.shape - 0.5) < 0.28).all(axis=-1)
    centres = points[inner & (pair.moving.array >= np.quantile(pair.moving.array[inner], 0.4))]
    sizes = np.sort(rng.uniform(0.035, 0.15, 8))[::-1] * np.median(grid.spacing * grid.shape)
    labels = np.zeros(grid.shape, np.uint8)
    for value, (centre, radius) in enumerate(zip(rng.choice(centres, 8), sizes, strict=True), 1):
        labels[length(points - centre) < radius] = value
    dose = 35 + 35 * np.tanh(smooth_noise(rng, grid, 20))
    truth = Volume(resample(pair.truth, pair.fixed.grid), pair.fixed.grid)
    made = {"truth": truth, "moving_labels": Volume(labels, grid), "dose": Volume(dose, grid)}
    return vars(pair) | made
