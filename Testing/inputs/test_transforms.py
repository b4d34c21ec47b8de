import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from input_files import (
    FLIP,
    mapped,
    moved,
    oblique_scan,
    ras_affine,
    restored,
    rigid_motion,
    write_itk,
    write_nifti,
)
from RegistrationUncertaintyLib.inputs import transforms
from RegistrationUncertaintyLib.inputs.images import to_sitk
from RegistrationUncertaintyLib.inputs.transforms import read_transform
from RegistrationUncertaintyLib.results.errors import InputError
from RegistrationUncertaintyLib.results.grid import Grid, Volume
from RegistrationUncertaintyLib.results.nrrd import write_nrrd
from RegistrationUncertaintyLib.results.working_grid import working_grid
from RegistrationUncertaintyLib.working.displacement import displacement_of

SCAN = oblique_scan()
FIXED = SCAN.grid
MOVING = moved(restored(SCAN, (1, 0, 2), (0, 0, 0)), rigid_motion(1)).grid
POINTS = FIXED.points()[1:-1:2, 1:-1:2, 1:-1:2].reshape(-1, 3)
RAS = np.array([-1, -1, 1])


def truth(points):
    return points + [3, -2, 1] + 1.5 * np.sin((points - FIXED.centre)[..., [1, 2, 0]] / 9)


FIELD = Volume(truth(FIXED.points()) - FIXED.points(), FIXED)


def assert_true(source, convention=None, tolerance=1e-3, fixed=FIXED):
    found = mapped(read_transform(source, fixed, MOVING, convention), POINTS)
    np.testing.assert_allclose(found, truth(POINTS), atol=tolerance)


def assert_refused(source, cause, convention=None):
    with pytest.raises(InputError, match=cause):
        read_transform(source, FIXED, MOVING, convention)


def bspline(image, order=3):
    transform = sitk.BSplineTransformInitializer(image, [2] * image.GetDimension(), order)
    transform.SetParameters(np.random.default_rng(0).normal(size=len(transform.GetParameters())).tolist())
    return transform


@pytest.mark.parametrize("suffix", [".tfm", ".txt", ".h5", ".mat"])
def test_itk_transform_files_are_read_from_any_path(tmp_path, suffix):
    rigid, spline = (
        sitk.Euler3DTransform(FIXED.centre.tolist(), 0.1, 0.2, 0.3, (1, 2, 3)),
        bspline(to_sitk(SCAN)),
    )
    for transform in [rigid, spline] + [sitk.CompositeTransform([rigid, spline])] * (suffix != ".mat"):
        sitk.WriteTransform(transform, path := tmp_path / f"é 100%s{suffix}")
        np.testing.assert_allclose(
            mapped(read_transform(path, FIXED, MOVING), POINTS), mapped(transform, POINTS)
        )


@pytest.mark.parametrize("suffix", [".tfm", ".mat"])
def test_every_kind_of_transform_that_simpleitk_writes_is_read(tmp_path, suffix):
    plane = Grid.axial((1, 9, 9))
    kinds = "Euler2D Euler3D Similarity2D Similarity3D Versor VersorRigid3D ScaleVersor3D ScaleSkewVersor3D"
    written = [getattr(sitk, f"{kind}Transform")() for kind in kinds.split()]
    for n in (2, 3):
        image = sitk.Image([9] * n, sitk.sitkVectorFloat64) + 1
        written += [sitk.TranslationTransform(n), sitk.ScaleTransform(n), sitk.AffineTransform(n)]
        written += [bspline(image, 2), bspline(image), sitk.DisplacementFieldTransform(image)]
    for transform in written:
        transform.SetParameters((np.array(transform.GetParameters()) + 0.1).tolist())
        sitk.WriteTransform(transform, path := tmp_path / f"transform{suffix}")
        n = transform.GetDimension()
        found = read_transform(path, plane, plane).TransformPoint((2, 3, 0))
        np.testing.assert_allclose(found[:n], transform.TransformPoint((2, 3, 0)[:n]))


def test_a_typed_or_older_ants_affine_is_read_but_never_taken_for_the_identity(tmp_path):
    path, start = tmp_path / "affine.txt", "#Insight Transform File V1.0\r\nTransform: "
    whole = f"{start}MatrixOffsetTransformBase_double_3_3\r\nParameters: 1 0 0 0 1 0 0 0 1 1.5 2 3\r\n"
    path.write_bytes(f"{whole}FixedParameters: 0 0 0".encode())
    assert read_transform(path, FIXED, MOVING).TransformPoint((0, 0, 0)) == (1.5, 2, 3)
    for text in (whole, whole.replace("1.5", "1,5") + "FixedParameters: 0 0 0\n"):
        path.write_bytes(text.encode())
        assert_refused(path, "cut off, damaged")


def test_a_very_large_field_is_kept_only_where_it_is_sampled(monkeypatch):
    grid = working_grid(FIXED)
    inside = FIXED.contains(grid.points())
    whole = displacement_of(read_transform(FIELD, FIXED, MOVING), grid)
    monkeypatch.setattr(transforms, "_MOST_KEPT_VALUES", 0)
    kept = displacement_of(read_transform(FIELD, FIXED, MOVING), grid)
    np.testing.assert_allclose(kept[inside], whole[inside], atol=1e-4)


@pytest.mark.parametrize("suffix", [".nrrd", ".nii.gz", ".mha", ".h5"])
def test_fields_from_itk_ants_and_plastimatch_need_no_option(tmp_path, suffix):
    if suffix == ".h5":
        sitk.WriteTransform(sitk.DisplacementFieldTransform(to_sitk(FIELD)), tmp_path / "field.h5")
    else:
        write_itk(tmp_path / f"field{suffix}", sitk.Cast(to_sitk(FIELD), sitk.sitkVectorFloat32))
    assert_true(tmp_path / f"field{suffix}")


def test_a_field_in_memory_is_read_and_left_intact():
    image = to_sitk(FIELD)
    for source in (image, image, FIELD):
        assert_true(source)


def test_slicers_nifti_field_holds_ras_vectors(tmp_path):
    path = write_nifti(
        tmp_path / "field.nii", Volume(FIELD.array * RAS, FIXED), (1006, (), ""), five_axes=True
    )
    assert_true(path)
    assert_true(sitk.ReadImage(path))


@pytest.mark.parametrize(
    ("space", "signs"),
    [("left-posterior-superior", 1), ("right-anterior-superior", RAS), ("LAS", [1, -1, 1])],
)
@pytest.mark.parametrize("frame", [np.eye(3), rigid_motion(2)[:3, :3]])
def test_nrrd_vectors_follow_the_space_and_the_measurement_frame(tmp_path, space, signs, frame):
    in_space = moved(FIELD, np.diag([*np.broadcast_to(signs, 3), 1]))
    write_nrrd(path := tmp_path / "field.nrrd", Volume(in_space.array @ frame, in_space.grid))
    columns = " ".join(f"({x:.17g},{y:.17g},{z:.17g})" for x, y, z in frame.T)
    lines = f"{space}\nmeasurement frame: {columns}".encode()
    path.write_bytes(
        path.read_bytes().replace(b"left-posterior-superior", lines).replace(b"NRRD0004", b"NRRD0005")
    )
    assert_true(path)


@pytest.mark.parametrize("angle", [0, 1.3])
def test_a_field_in_the_opposite_direction_is_inverted(tmp_path, angle):
    grid = Grid.axial((40, 40, 40), 2, FIXED.centre - 39)
    turn = np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])

    def moving_to_fixed(points):
        return (truth(points) - FIXED.centre) @ turn + FIXED.centre

    field = Volume(moving_to_fixed(grid.points()) - grid.points(), grid)
    write_nrrd(tmp_path / "field.nrrd", field, keys={"displacement field type": "modeling"})
    found = mapped(read_transform(tmp_path / "field.nrrd", FIXED, MOVING), POINTS)
    np.testing.assert_allclose(moving_to_fixed(found), POINTS, atol=0.02)


def scaled_voxels(grid, points):
    """FSL's coordinates, from the definition in its FLIRT FAQ."""
    affine = ras_affine(grid)
    voxels = nibabel.affines.apply_affine(np.linalg.inv(affine), points * RAS)
    if np.linalg.det(affine) > 0:
        voxels[..., 0] = grid.shape[2] - 1 - voxels[..., 0]
    return voxels * nibabel.affines.voxel_sizes(affine)


@pytest.mark.parametrize("flips", [(0, 0, 0), (0, 0, 1)])
@pytest.mark.parametrize(
    ("convention", "intent"),
    [
        ("fsl", (2006, (), "")),
        ("fsl-absolute", (0, (), "")),
        ("voxelmorph", (0, (), "")),
        ("niftyreg", (1007, (0,), "NREG_TRANS")),
        ("niftyreg", (1007, (1,), "NREG_TRANS")),
        ("ras", (0, (), "")),
        ("itk", (0, (), "")),
    ],
)
def test_a_field_of_unknown_convention_is_refused_until_it_is_named(tmp_path, convention, intent, flips):
    grid = restored(SCAN, (0, 1, 2), flips).grid
    x, y = grid.points(), truth(grid.points())
    vectors = {
        "fsl": scaled_voxels(MOVING, y) - scaled_voxels(grid, x),
        "fsl-absolute": scaled_voxels(MOVING, y),
        "voxelmorph": (MOVING.to_index(y) - grid.to_index(x))[..., ::-1],
        "niftyreg": (y - x if intent[1] == (1,) else y) * RAS,
        "ras": (y - x) * RAS,
        "itk": y - x,
    }[convention]
    path = write_nifti(
        tmp_path / "warp.nii.gz", Volume(vectors, grid), intent, five_axes=convention == "niftyreg"
    )
    assert_refused(path, "--field-convention")
    assert_true(path, convention, fixed=grid)


@pytest.mark.parametrize("convention", ["fsl", "niftyreg", "itk"])
def test_a_bare_matrix_is_refused_until_its_tool_is_named(tmp_path, convention):
    matrix = rigid_motion(3) @ np.diag([1.1, 0.9, 1, 1])
    targets = nibabel.affines.apply_affine(matrix, POINTS)
    # FLIRT's matrix maps the moving image's coordinates to the fixed image's.
    sources, images = (
        np.c_[scaled_voxels(*pair), np.ones(len(POINTS))] for pair in [(MOVING, targets), (FIXED, POINTS)]
    )
    stored = {"fsl": np.linalg.lstsq(sources, images)[0].T, "niftyreg": FLIP @ matrix @ FLIP, "itk": matrix}
    np.savetxt(path := tmp_path / "affine.mat", stored[convention])
    assert_refused(path, "bare matrix")
    np.testing.assert_allclose(mapped(read_transform(path, FIXED, MOVING, convention), POINTS), targets)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_2d_transforms_act_within_the_slice(tmp_path, order):
    grid = Grid.axial((1, 20, 24), 1.5, (0, 0, -700))
    image = to_sitk(Volume(np.zeros(grid.shape), grid))[:, :, 0]
    chain = sitk.CompositeTransform([sitk.Euler2DTransform((5, 5), 0.2, (1, 2)), bspline(image, order)])
    field = sitk.TransformToDisplacementField(chain, sitk.sitkVectorFloat64, (24, 20), (0, 0), (1.5, 1.5))
    points = grid.points().reshape(-1, 3)
    expected = np.c_[mapped(chain, points[:, :2]), points[:, 2]]
    for source in (
        chain,
        write_itk(tmp_path / "a.nii", field),
        field,
        sitk.DisplacementFieldTransform(field[:, :]),
    ):
        np.testing.assert_allclose(mapped(read_transform(source, grid, grid), points), expected, atol=1e-6)
    assert_refused(chain, "is 2D")


def test_what_is_no_usable_transform_is_refused_by_name(tmp_path, capfd):
    assert_refused(write_itk(tmp_path / "scan.nrrd", to_sitk(SCAN)), "is an image")
    assert_refused(Volume(FIELD.array.astype(np.uint8), FIXED), "is an image")
    assert_refused(Volume(np.where(FIELD.array > 4, np.nan, FIELD.array), FIXED), "NaN")
    assert_refused(sitk.TranslationTransform(3, (np.nan, 0, 0)), "NaN")
    assert_refused(moved(FIELD, rigid_motion(4)), "outside the fixed image")
    assert_refused(FIELD, "no convention", "spm")
    assert_refused(
        write_nifti(tmp_path / "cpp.nii", FIELD, (1007, (2,), "NREG_TRANS"), True),
        "reg_transform",
        "niftyreg",
    )
    assert_refused(write_nifti(tmp_path / "coef.nii", FIELD, (2007, (), "")), "fnirtfileutils", "fsl")
    (tmp_path / "bspline.txt").write_text("MGH_GPUIT_BSP <experimental>\nimg_origin = 0 0 0\n")
    assert_refused(tmp_path / "bspline.txt", "xf-convert")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", [".tfm", ".h5", ".mat"])
@pytest.mark.parametrize("linear", [True, False])
def test_a_cut_off_transform_file_is_refused(tmp_path, capfd, suffix, linear):
    rigid = sitk.Euler3DTransform((10.5, 20.25, 30.125), 0.1, 0.2, 0.3, (1, 2, 3))
    transform = rigid if linear else bspline(to_sitk(SCAN))
    sitk.WriteTransform(transform, path := tmp_path / f"transform{suffix}")
    whole = path.read_bytes()
    for length in np.linspace(1, len(whole) - 4, 25).astype(int):
        path.write_bytes(whole[:length])
        assert_refused(path, "cut off")
    assert capfd.readouterr() == ("", "")
