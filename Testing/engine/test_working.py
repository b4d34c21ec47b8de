"""The shared kernels and the working grid, against scipy and SimpleITK."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.working_grid import working_grid
from RegistrationUncertaintyLib.working import displacement as fields
from RegistrationUncertaintyLib.working.filters import gaussian, resize
from RegistrationUncertaintyLib.working.pair import Pair
from RegistrationUncertaintyLib.working.parallel import using_threads
from RegistrationUncertaintyLib.working.resample import covered, resample, sample

seeded = settings(max_examples=25, derandomize=True, deadline=None)
seeds = st.integers(0, 2**32 - 1)


def any_grid(rng, least=1, oblique=True):
    turn = Rotation.from_rotvec(rng.normal(size=3) * oblique).as_matrix()[:, rng.permutation(3)]
    axes = turn * rng.uniform(0.5, 3, 3) * rng.choice([-1, 1], 3)
    shape = rng.integers(least, 14, 3)
    return Grid.from_axes(shape, axes, rng.normal(size=3) - axes @ (shape - 1) / 2)


@seeded
@given(seeds, st.booleans(), st.booleans(), st.sampled_from([None, -5.0]))
def test_resampling_is_scipys_trilinear_interpolation(seed, oblique, displaced, outside):
    rng = np.random.default_rng(seed)
    source, target = any_grid(rng, oblique=oblique), any_grid(rng, oblique=oblique)
    values, shifts = rng.normal(size=source.shape), rng.normal(size=(*target.shape, 3)) * displaced
    points = target.points() + shifts
    expected = ndimage.map_coordinates(
        values, np.moveaxis(source.to_index(points), -1, 0), order=1, mode="nearest"
    )
    if outside is not None:
        expected[~source.contains(points)] = outside
    found = resample(Volume(values, source), target, shifts if displaced else None, outside)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(sample(Volume(values, source), points, outside), expected, atol=1e-4)
    assert np.array_equal(covered(source, target, shifts if displaced else None), source.contains(points))


@seeded
@given(seeds)
def test_smoothing_is_a_normalised_convolution(seed):
    rng = np.random.default_rng(seed)
    values, sigma = rng.normal(size=rng.integers(1, 30, 3)), rng.uniform(0.4, 3)

    def blurred(array):
        return ndimage.gaussian_filter(array, sigma, mode="constant", radius=int(np.ceil(2.5 * sigma)))

    np.testing.assert_allclose(gaussian(values, sigma), blurred(values) / blurred(values * 0 + 1), atol=1e-5)


def test_enlarging_interpolates_and_shrinking_does_not_alias():
    values = np.random.default_rng(0).normal(size=(5, 6, 7))
    expected = ndimage.zoom(values, 3, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(resize(values, expected.shape), expected, atol=1e-5)
    stripes = np.indices((24, 24, 24)).sum(axis=0) % 2
    assert np.abs(resize(stripes, (8, 8, 8)) - 0.5).max() < 0.01


@seeded
@given(seeds)
def test_an_affine_transform_is_sampled_fitted_and_differentiated_exactly(seed):
    rng = np.random.default_rng(seed)
    grid, matrix = any_grid(rng, least=3), np.eye(4)
    matrix[:3] += rng.normal(0, 0.4, (3, 4))
    field = fields.displacement_of(sitk.AffineTransform(matrix[:3, :3].ravel(), matrix[:3, 3]), grid)
    np.testing.assert_allclose(
        field + grid.points(), grid.points() @ matrix[:3, :3].T + matrix[:3, 3], atol=1e-4
    )
    np.testing.assert_allclose(
        fields.fitted_matrix(Volume(field, grid), np.ones(grid.shape, bool)), matrix, atol=1e-4
    )
    np.testing.assert_allclose(
        fields.jacobian_determinant(Volume(field, grid)), np.linalg.det(matrix), atol=1e-4
    )


@seeded
@given(seeds, st.booleans(), st.sampled_from([3, 15]), st.sampled_from(["", "before", "after"]))
def test_a_bspline_transform_is_sampled_as_itk_maps_its_points(seed, oblique, spacing, linear):
    rng = np.random.default_rng(seed)
    grid, domain = any_grid(rng, least=3, oblique=oblique), Grid.axial((70,) * 3, 1.0, -35)
    domain = to_sitk(Volume(np.zeros(domain.shape, np.uint8), domain))
    transform = spline = sitk.BSplineTransformInitializer(domain, [70 // spacing] * 3)
    spline.SetParameters(rng.normal(0, 2, spline.GetNumberOfParameters()))
    if linear:
        turn = sitk.Euler3DTransform((1, 2, 3), 0.1, 0.2, -0.1, (1, 0, -2))
        transform = sitk.CompositeTransform([spline, turn] if linear == "before" else [turn, spline])
    points = grid.points().reshape(-1, 3)
    expected = np.array([transform.TransformPoint(point) for point in points.tolist()]) - points
    found = fields.displacement_of(transform, grid).reshape(-1, 3)
    np.testing.assert_allclose(found, expected, atol=0.03 * max(grid.spacing))


def test_the_jacobian_determinant_is_numpys():
    grid = Grid.axial((7, 8, 9), (3, 2, 1))
    field = np.random.default_rng(1).normal(size=(*grid.shape, 3))
    gradient = np.stack(np.gradient(field, 3, 2, 1, axis=(0, 1, 2))[::-1], axis=-1)
    expected = np.linalg.det(np.eye(3) + gradient)
    np.testing.assert_allclose(fields.jacobian_determinant(Volume(field, grid)), expected, atol=1e-4)


@seeded
@given(seeds)
def test_the_working_grid_is_isotropic_and_covers_the_image(seed):
    grid = any_grid(np.random.default_rng(seed), least=8)
    working = working_grid(grid)
    np.testing.assert_allclose(working.axes.T @ working.axes, np.eye(3) * working.spacing[0] ** 2, atol=1e-9)
    assert working.contains(grid.points()).all()


def test_a_residual_composes_with_the_transform(phantom):
    pair = Pair.of(phantom.fixed, phantom.moving, sitk.ScaleTransform(3, (2, 2, 2)))
    residual = np.full((*pair.lattice.shape, 3), 1.5, np.float32)
    deviation = pair.after(residual, pair.lattice) - pair.at_nodes
    assert deviation[2:-2, 2:-2, 2:-2] == pytest.approx(3.0, abs=1e-3)


def test_the_number_of_threads_changes_nothing():
    values, results = np.random.default_rng(2).normal(size=(20, 21, 22)), []
    for count in (1, 3):
        with using_threads(count):
            results.append(gaussian(values, 1.5))
    assert np.array_equal(*results)
