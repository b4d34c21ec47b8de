"""What a job is given, as the engine's readers see it, against SimpleITK and plain matrices."""

import numpy as np
import pytest
import SimpleITK as sitk
import vtk
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.interpolate import RBFInterpolator

from mrml_scene import add_field, add_segmentation, add_volume, load_transform, load_volume
from RegistrationUncertaintyLib import InputError
from RegistrationUncertaintyLib.inputs.images import read_dose, read_mask, read_scan
from RegistrationUncertaintyLib.inputs.structures import read_structures
from RegistrationUncertaintyLib.inputs.transforms import read_transform
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.scene.nodes import vtk_points
from scene.examples import (
    FLIP,
    add_acquisition,
    add_itk,
    add_linear,
    apply,
    b_spline,
    ball,
    centroid,
    mapped,
    put,
    rigid,
    sampled,
    sent,
)

GRID = Grid.axial((24, 28, 32), (3.0, 2.5, 2.0), (-31.0, -34.0, -35.0))
POINTS = np.random.default_rng(0).uniform(-22, 22, (40, 3))
A, B, T = rigid((10, 0, 25), (5, -8, 3)), rigid((0, -15, 5), (-4, 2, 9)), rigid((4, 6, -8), (3, 1, -2))


def ramp(points):
    """An intensity that tells the position, to within a plane."""
    return (points @ [1.0, 2.0, -3.0]).astype(np.float32)


@pytest.fixture
def fixed(scene):
    return add_volume(scene, Volume(ramp(GRID.points()), GRID), "Fixed")


@pytest.fixture
def moving(scene):
    return add_volume(scene, Volume(ramp(GRID.points()), GRID), "Moving")


@pytest.fixture
def files(logic, fixed, moving, tmp_path):
    def start(transform=None, fixed=fixed, moving=moving, **options):
        return sent(logic.startAssess(fixed, moving, transform, preset="quick", **options), tmp_path)

    return start


def alignment(files, points=POINTS):
    grids = (read_scan(files[role], role).grid for role in ("fixed", "moving"))
    return mapped(read_transform(files["alignment"], *grids), points)


def linear(scene, folder):
    transform = sitk.AffineTransform([1.1, 0.1, 0, -0.05, 0.9, 0.02, 0, 0.1, 1], (3, -2, 5), (10, 0, 0))
    return add_itk(scene, transform, folder), mapped(transform, POINTS)


def spline(scene, folder):
    return add_itk(scene, b_spline(), folder), mapped(b_spline(), POINTS)


def composite(scene, folder):
    transform = sitk.CompositeTransform(
        [sitk.Euler3DTransform((0, 0, 0), 0.1, 0, 0.2, (2, 3, 1)), b_spline()]
    )
    return add_itk(scene, transform, folder), mapped(transform, POINTS)


def oblique_field(scene, folder):
    direction = A[:3, :3].ravel().tolist()
    origin = apply(rigid((10, 0, 25), 0), np.full(3, -78.0)).tolist()
    field = sitk.TransformToDisplacementField(
        b_spline(), sitk.sitkVectorFloat64, (40,) * 3, origin, (4,) * 3, direction
    )
    sitk.WriteImage(field, folder / "field.nrrd")
    return load_transform(scene, folder / "field.nrrd"), mapped(b_spline(), POINTS)


def inverted(scene, folder):
    node, expected = add_itk(scene, b_spline(), folder), POINTS
    node.Inverse()
    for _ in range(20):
        expected = expected + POINTS - mapped(b_spline(), expected)
    return node, expected


def thin_plate(scene, folder):
    rng = np.random.default_rng(1)
    sources = rng.uniform(-60, 60, (12, 3))
    targets = sources + rng.normal(0, 3, sources.shape)
    transform = vtk.vtkThinPlateSplineTransform()
    transform.SetBasisToR()
    transform.SetSourceLandmarks(vtk_points(sources))
    transform.SetTargetLandmarks(vtk_points(targets))
    node = scene.AddNewNodeByClass("vtkMRMLTransformNode", "Thin plate")
    node.SetAndObserveTransformFromParent(transform)
    return node, RBFInterpolator(sources, targets, kernel="linear", degree=1)(POINTS)


def nested(scene, folder):
    node = add_itk(scene, b_spline(), folder)
    put(add_linear(scene, A), node)
    return node, mapped(b_spline(), apply(np.linalg.inv(A), POINTS))


@pytest.mark.parametrize("make", [linear, spline, composite, oblique_field, inverted, thin_plate, nested])
def test_any_transform_counts_once_whether_or_not_the_moving_volume_is_under_it(
    make, scene, files, moving, tmp_path
):
    node, expected = make(scene, tmp_path)
    assert np.abs(alignment(files(node)) - expected).max() < 0.05
    put(node, moving)
    assert np.abs(alignment(files(node)) - expected).max() < 0.05
    assert np.abs(alignment(files(None)) - expected).max() < 0.05


@pytest.mark.parametrize("name", ["elastix_10mm.h5", "demons.nrrd"])
def test_the_lung_pairs_transforms_reach_the_job_as_itk_reads_them(name, public_data, scene, files):
    pair = public_data / "landmarks" / "lung_spread"
    fixed, moving = (load_volume(scene, pair / f"{role}.nrrd") for role in ("fixed", "moving"))
    points = np.loadtxt(pair / "fixed_landmarks.csv", delimiter=",", skiprows=1)
    path = pair / "transforms" / name
    if path.suffix == ".h5":
        expected = mapped(sitk.ReadTransform(path), points)
    else:
        field = sitk.ReadImage(path, sitk.sitkVectorFloat64)
        expected = mapped(sitk.DisplacementFieldTransform(field), points)
    node = load_transform(scene, path)
    put(node, moving)
    assert np.linalg.norm(alignment(files(node, fixed, moving), points) - expected, axis=1).mean() < 0.1


matrices = st.builds(rigid, *[st.tuples(*[st.floats(-40, 40)] * 3)] * 2)


@settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(matrices, min_size=4, max_size=4), st.booleans(), st.booleans())
def test_the_mapping_leads_from_the_fixed_volume_through_the_world_to_the_moving_one(
    scene, files, fixed, moving, chain, under, shared
):
    room, table, registration, cushion = (add_linear(scene, matrix) for matrix in chain)
    put(room, table)
    put(table, fixed)
    put(room if shared else None, registration)
    put(registration if under else None, cushion)
    put(cushion, moving)
    to_world = (chain[0] if shared else np.eye(4)) @ chain[2] @ chain[3]
    expected = apply(np.linalg.inv(to_world) @ chain[0] @ chain[1], POINTS)
    assert np.abs(alignment(files(registration)) - expected).max() < 1e-3


def test_a_transform_acts_in_the_world_when_both_volumes_share_a_parent(scene, files, fixed, moving):
    put(add_linear(scene, A), fixed, moving)
    expected = apply(np.linalg.inv(T @ A) @ A, POINTS)
    assert np.abs(alignment(files(add_linear(scene, T))) - expected).max() < 1e-3


def test_ambiguous_chains_are_refused_by_name(scene, files, fixed, moving, tmp_path):
    chosen, rival = add_linear(scene, T, "Chosen"), add_itk(scene, b_spline(), tmp_path)
    put(chosen, fixed)
    with pytest.raises(InputError, match=r"'Fixed' sits under 'Chosen'.*ambiguous"):
        files(chosen)
    put(None, fixed)
    put(rival, moving)
    with pytest.raises(InputError, match=r"'Moving' sits under 'Registration'.*ambiguous.*'Chosen'"):
        files(chosen)


@pytest.mark.parametrize("order", ["RAS", "SLP", "PIL"])
def test_oblique_permuted_and_left_handed_axes_keep_each_voxel_in_place(order, scene, files, tmp_path):
    image = sitk.Image((20, 24, 16), sitk.sitkFloat32)
    geometry = (-20, -25, -30), (2, 2.5, 4), A[:3, :3].ravel().tolist()
    positions = sitk.PhysicalPointSource(sitk.sitkVectorFloat32, image.GetSize(), *geometry)
    image = sitk.GetImageFromArray(ramp(sitk.GetArrayFromImage(positions)))
    image.CopyInformation(positions)
    sitk.WriteImage(sitk.DICOMOrient(image, order), tmp_path / "stored.nii.gz")
    scan = read_scan(files(moving=load_volume(scene, tmp_path / "stored.nii.gz"))["moving"], "moving")
    assert np.abs(scan.array - ramp(scan.grid.points())).max() < 0.01


@pytest.mark.parametrize("uneven", [False, True])
@pytest.mark.parametrize("role", ["fixed", "moving"])
def test_an_acquisition_transform_straightens_the_scan_and_is_no_part_of_the_registration(
    role, uneven, scene, files
):
    slices = np.arange(GRID.shape[0]) - 12.0
    shifts = np.outer(slices, [0, 1.1, 0]) + uneven * np.outer(np.maximum(slices, 0), [0, 0, 1.5])
    tilted = add_volume(scene, Volume(ramp(GRID.points() + shifts[:, None, None]), GRID), "Tilted")
    add_acquisition(tilted, shifts)
    found = files(add_linear(scene, T), **{role: tilted})
    assert np.abs(sampled(read_scan(found[role], role), POINTS * 0.7) - ramp(POINTS * 0.7)).max() < 0.2
    assert np.abs(alignment(found) - apply(np.linalg.inv(T), POINTS)).max() < 1e-3


def test_a_mask_is_one_segment_by_id_or_name_or_else_all_of_them(scene, files):
    masks = {"a": ball(GRID, (-8, 0, 0), 12).array, "b": ball(GRID, (8, 0, 0), 12).array}
    node = add_segmentation(scene, masks, GRID)
    node.GetSegmentation().GetSegment("b").SetName("Lung")
    for segment, expected in {"a": masks["a"], "Lung": masks["b"], None: masks["a"] | masks["b"]}.items():
        mask = read_mask(files(fixedMask=node, maskSegment=segment)["mask"])
        assert np.array_equal(sampled(mask, GRID.points(), order=0), expected)
    with pytest.raises(InputError, match="0 segments called 'Liver'"):
        files(fixedMask=node, maskSegment="Liver")


def test_a_segment_that_is_only_a_surface_is_filled_without_changing_the_node(scene, files):
    sphere = vtk.vtkSphereSource()
    sphere.SetRadius(15), sphere.SetThetaResolution(40), sphere.SetPhiResolution(40)
    sphere.SetCenter(np.array([6, -3, 4]) * FLIP)
    sphere.Update()
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetSourceRepresentationToClosedSurface()
    node.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "Ball")
    mask = read_mask(files(fixedMask=node)["mask"])
    assert centroid(mask.array, mask.grid) == pytest.approx((6, -3, 4), abs=0.3)
    assert mask.array.sum() * mask.grid.voxel_volume == pytest.approx(4 / 3 * np.pi * 15**3, rel=0.05)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


@pytest.mark.parametrize("deformed", [False, True])
def test_a_masks_own_grid_and_parent_count(deformed, scene, files, fixed, tmp_path):
    other = Grid.from_axes((40, 40, 40), B[:3, :3] * 1.5, B[:3, :3] @ np.full(3, -30.0))
    node = add_volume(scene, ball(other, (5, 5, 0), 10), "Mask", labels=True)
    put(add_linear(scene, A), fixed)
    put(add_itk(scene, b_spline(), tmp_path) if deformed else add_linear(scene, T), node)
    mask = read_mask(files(fixedMask=node)["mask"])
    world = apply(A, mask.grid.to_lps(np.argwhere(mask.array)))
    own = mapped(b_spline(), world) if deformed else apply(np.linalg.inv(T), world)
    assert own.mean(axis=0) == pytest.approx((5, 5, 0), abs=0.5)
    assert 9 < np.linalg.norm(own - (5, 5, 0), axis=1).max() < 11.3


@pytest.mark.parametrize("carried_under", [False, True])
@pytest.mark.parametrize("moving_under", [False, True])
def test_labels_and_dose_keep_their_own_parents_but_never_the_assessed_transform(
    moving_under, carried_under, scene, files, moving, tmp_path
):
    coarse = Grid.axial((12, 12, 12), 6.0, -33.0)
    labels = add_segmentation(scene, {"Ball": ball(GRID, (4, 0, -5), 12).array}, GRID)
    dose = add_volume(scene, Volume(ramp(coarse.points()), coarse), "Dose")
    registration, own = add_itk(scene, b_spline(), tmp_path), add_linear(scene, B)
    put(own, labels, dose)
    put(registration if carried_under else None, own)
    put(registration if moving_under else None, moving)
    found = files(registration, movingLabels=labels, movingDose=dose)
    layers = read_structures(found["moving_labels"]).layers
    assert centroid(layers.array[..., 0], layers.grid) == pytest.approx(
        apply(B, np.array([4, 0, -5])), abs=0.3
    )
    assert np.abs(sampled(read_dose(found["dose"]), apply(B, POINTS)) - ramp(POINTS)).max() < 0.01


def test_labels_that_may_or_may_not_have_been_registered_are_refused(scene, files, moving):
    labels = add_segmentation(scene, {"Ball": ball(GRID, 0, 12).array}, GRID, "Organs")
    put(add_linear(scene, T, "Manual"), moving)
    with pytest.raises(InputError, match=r"'Moving' sits under 'Manual' but 'Organs' does not"):
        files(None, movingLabels=labels)


def test_a_label_map_keeps_its_values_and_the_names_and_colours_that_slicer_shows(scene, files):
    array = ball(GRID, (-12, 0, 0), 8).array * np.int32(2) + ball(GRID, (12, 0, 0), 8).array * np.int32(
        614454277
    )
    node = add_volume(scene, Volume(array, GRID), "Atlas", labels=True)
    table = scene.AddNewNodeByClass("vtkMRMLColorTableNode")
    table.SetTypeToUser()
    table.SetNumberOfColors(3)
    table.SetColor(2, "Thalamus", 0.2, 0.4, 0.6, 1)
    node.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())
    small, large = read_structures(files(movingLabels=node)["moving_labels"]).items
    assert (small.id, small.name, small.color) == ("2", "Thalamus", pytest.approx((0.2, 0.4, 0.6), abs=0.005))
    assert (large.id, large.value) == ("614454277", 614454277)


def test_a_field_on_an_oblique_grid_becomes_a_transform_node(scene):
    grid = Grid.from_axes((30, 30, 30), A[:3, :3][:, ::-1] * 4, A[:3, :3] @ np.full(3, -58.0))
    vectors = 3 * np.sin(grid.points() / 30)
    node = add_field(scene, Volume(vectors, grid), "Field")
    found = np.array([node.GetTransformFromParent().TransformPoint(point) for point in POINTS * FLIP]) * FLIP
    assert np.abs(found - POINTS - 3 * np.sin(POINTS / 30)).max() < 0.01
