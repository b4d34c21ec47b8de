"""Draws the pictures of docs/fields.md: ``python Testing/fields_pictures.py``."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

import RegistrationUncertaintyLib as ru
from fields_examples import circle_and_ellipse, everywhere, on_grid
from RegistrationUncertaintyLib.fields.scalars import intensity_maps
from RegistrationUncertaintyLib.results.field_files import LABEL_ENTROPY
from RegistrationUncertaintyLib.results.grid import Volume
from RegistrationUncertaintyLib.results.phantom import make_phantom
from RegistrationUncertaintyLib.working.resample import resample

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def panels(size, pictures):
    """``pictures`` are (title, array, colour map); any but grey gets a colour bar."""
    figure = Figure(size)
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.1)
    for axes, (title, array, colours) in zip(figure.subplots(1, len(pictures)), pictures, strict=True):
        shown = axes.imshow(array, colours)
        axes.set_title(title, fontsize=10)
        axes.set(xticks=[], yticks=[])
        if colours != "gray":
            figure.colorbar(shown, axes.inset_axes((0.05, -0.1, 0.9, 0.05)), orientation="horizontal")
    return figure


def ellipse():
    fixed, moving, pusher, _ = circle_and_ellipse()
    maps = intensity_maps(pusher, moving, everywhere(fixed.grid))
    view = np.s_[0, 5:-5, 5:-5]
    pictures = [
        ("Moving", moving.array[view], "gray"),
        ("Fixed", fixed.array[view], "gray"),
        ("Most likely intensity", maps["most_likely"][view], "gray"),
        ("Intensity standard deviation", maps["std"][view], "magma"),
        ("Transform entropy, bits", maps["transform_entropy"][view], "viridis"),
    ]
    panels((10.5, 2.8), pictures).savefig(IMAGES / "fields-ellipse.png", dpi=90, bbox_inches="tight")


def label_probability():
    phantom = make_phantom(96, 1.25)
    grid = phantom.fixed.grid
    result = ru.assess(
        phantom.fixed,
        phantom.moving,
        phantom.registration,
        preset="quick",
        moving_labels=phantom.moving_labels,
    )
    z, y, x = np.rint(grid.to_index(phantom.failure)).astype(int)
    view = np.s_[z, y - 22 : y + 22, x - 22 : x + 22]
    tumour = Volume(phantom.moving_labels.array == 1, phantom.moving.grid)
    outlines = {
        "true": (phantom.fixed_labels.array == 1, "#00c060"),
        "plainly propagated": (resample(tumour, grid, phantom.registration.array), "#30b0ff"),
    }
    pictures = [
        ("Fixed image", phantom.fixed.array[view], "gray"),
        ("Probability of the tumour", on_grid(result.volume("labels/1.nrrd"), grid)[view], "magma"),
        ("Label entropy, bits", result.volume(LABEL_ENTROPY).array[view], "viridis"),
    ]
    figure = panels((8.4, 3.5), pictures)
    for axes in figure.axes[:2]:
        for mask, colour in outlines.values():
            axes.contour(mask[view], [0.5], colors=colour, linewidths=1.3)
    lines = [Line2D([], [], color=colour, label=name) for name, (_, colour) in outlines.items()]
    figure.axes[0].legend(handles=lines, loc="upper center", bbox_to_anchor=(0.5, 0), frameon=False)
    figure.savefig(IMAGES / "fields-probability.png", dpi=90, bbox_inches="tight")


if __name__ == "__main__":
    ellipse()
    label_probability()
