"""Label maps and segmentations as users save them."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fields_examples import ball, write_segmentation
from RegistrationUncertaintyLib import InputError
from RegistrationUncertaintyLib.inputs.structures import read_structures
from RegistrationUncertaintyLib.results.grid import Grid

GRID = Grid.axial((8, 8, 8))


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(
    st.lists(st.integers(-(2**31), 2**53).filter(bool), min_size=4, max_size=4),
    arrays(np.uint8, (3, 4, 5), elements=st.integers(0, 4)).filter(np.any),
    st.sampled_from([np.int64, np.float64]),
)
def test_any_label_values_are_kept_exactly(values, which, kind):
    labels = np.array([0, *values])[which]
    structures = read_structures(sitk.GetImageFromArray(labels.astype(kind)))
    ids = np.array([0, *(int(item.id) for item in structures.items)])
    assert np.array_equal(ids[structures.layers.array[..., 0]], labels)


def test_a_scan_is_not_taken_for_thousands_of_labels():
    scan = np.random.default_rng(0).integers(-1000, 1000, (20, 20, 20), np.int16)
    with pytest.raises(InputError, match="like a scan"):
        read_structures(sitk.GetImageFromArray(scan))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [(b"1_ID:=b", b"1_ID:=a"), (b"1_Layer:=1", b"1_Layer:=7"), (b"1_Color:=0.1", b"1_Color:=red")],
)
def test_a_segmentation_with_a_damaged_header_is_refused(tmp_path, right, wrong):
    path = write_segmentation(tmp_path / "s.seg.nrrd", GRID, [(key, key, ball(GRID, 4, 3)) for key in "ab"])
    assert [item.id for item in read_structures(path).items] == ["a", "b"]
    path.write_bytes(path.read_bytes().replace(right, wrong))
    with pytest.raises(InputError, match="save it again"):
        read_structures(path)
