"""Rebuilds the bundled models: ``python -m RegistrationUncertaintyLib.training.bundled DATA CACHE``."""

import argparse
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from ..features.cache import Cache
from ..features.design import DESIGNS
from ..forest.model import BUNDLED
from ..inputs.images import read_scan
from ..results.grid import Grid, Volume
from ..results.settings import PRESETS, Progress, silent
from ..working.resample import resample
from .anatomy import Anatomy, brain, trunk
from .cases import REGISTRATIONS_PER_PAIR, Source, generated_cases
from .fit import fit_model
from .table import Table, tabulate

CREDITS = (
    "Soft-tissue sarcoma CT and MR: Vallières et al. 2015, TCIA, via IBSI; CC BY 3.0",
    "Head-and-neck CT: OpenKBP, Babier et al. 2021; MIT",
    "Brain ultrasound: RESECT, Xiao et al. 2017; CC BY 4.0",
    "Abdominal CT and MR: TotalSegmentator's test images, Wasserthal et al.; Apache-2.0",
    "Generated trunk and brain phantoms",
)


def bundled_sources(data: Path) -> list[Source]:
    """Forty sources. Of the head-and-neck cases only two are here; the others judge the dose intervals."""

    def real(first: str, second: str | None = None, zoom: float = 1) -> Source:
        load = partial(_read, data / f"{first}.nrrd", data / f"{second or first}.nrrd", zoom)
        return Source(f"{first} {second} {zoom}", Path(first).name.split("_")[0], load)

    def generated(name: str, count: int) -> list[Source]:
        load = brain if name == "brain" else partial(trunk, lung=name == "lung")
        return [Source(name, f"{name}{number}", load) for number in range(count)]

    sarcomas = [f"sarcoma_ct_mr_pet/sts{number:03}" for number in (1, 9, 13, 20, 30, 45)]
    families = [
        generated("liver", 6),
        generated("lung", 4),
        generated("brain", 4),
        [real(f"{case}_mr_t1") for case in sarcomas],
        [real(f"{case}_ct") for case in sarcomas[::2]],
        [real(f"{case}_mr_t1", f"{case}_ct") for case in sarcomas[1:5]],
        [*(real("abdomen/totalseg_ct", zoom=z) for z in (0.5, 0.6, 0.8, 1)), real("abdomen/totalseg_mr")],
        [real(f"head_neck_ct_dose/pt{case}_ct", zoom=z) for z in (0.6, 1) for case in (201, 202)],
        [real(f"brain_ultrasound/case{case}_us", zoom=2.2) for case in (3, 5, 12, 15)],
    ]
    return [source for source in chain(*zip_longest(*families)) if source]


def bundled_table(data: Path, cache: Path, preset: str, progress: Progress = silent) -> Table:
    """The training cases, which are the same for every preset, with the preset's features."""
    sources = bundled_sources(data)
    cases = generated_cases(sources, 0, Cache(cache), None)
    return tabulate(cases, len(sources) * REGISTRATIONS_PER_PAIR, DESIGNS[preset], progress=progress)


def _read(first: Path, second: Path, zoom: float, rng: np.random.Generator) -> Anatomy:
    """``zoom`` rescales the subject, so that its detail falls on other scales of the working grid."""
    one = read_scan(first, "fixed")
    grid = Grid.from_axes(one.grid.shape, one.grid.axes * zoom, one.grid.origin)
    return Anatomy(Volume(one.array, grid), Volume(resample(read_scan(second, "moving"), one.grid), grid))


def main() -> None:
    parser = argparse.ArgumentParser(description="Rebuild the bundled models. A stopped run resumes.")
    parser.add_argument("data", type=Path, help="the folder of training volumes that the model card lists")
    parser.add_argument("cache", type=Path, help="a folder for the generated cases and their features")
    parser.add_argument("--presets", nargs="+", choices=PRESETS, default=PRESETS)
    options = parser.parse_args()
    for preset in options.presets:
        table = bundled_table(
            options.data, options.cache, preset, lambda stage, done: print(stage, flush=True)
        )
        fit_model(table, preset, 0, CREDITS).save(BUNDLED / f"{preset}.npz")


if __name__ == "__main__":
    main()
