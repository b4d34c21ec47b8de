"""Sound files, damaged at random. A reader returns sane values or raises ``InputError``, and never warns.

FUZZ_ROUNDS sets the number of files per format, for a longer run.
"""

import json
import os
import random
import re
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from input_files import oblique_scan, write_nifti
from RegistrationUncertaintyLib.elastix.parameters import format_parameters, parameter_map
from RegistrationUncertaintyLib.forest.model import BUNDLED, load_model
from RegistrationUncertaintyLib.forest.trees import Trees
from RegistrationUncertaintyLib.inputs.cases import read_cases
from RegistrationUncertaintyLib.inputs.elastix_files import read_parameters
from RegistrationUncertaintyLib.inputs.images import read_scan, to_sitk
from RegistrationUncertaintyLib.inputs.landmarks import read_landmarks
from RegistrationUncertaintyLib.inputs.structures import read_structures
from RegistrationUncertaintyLib.inputs.transforms import read_transform
from RegistrationUncertaintyLib.results.errors import InputError
from RegistrationUncertaintyLib.results.grid import Volume
from RegistrationUncertaintyLib.results.nrrd import read_nrrd, write_nrrd
from RegistrationUncertaintyLib.results.tables import read_table

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "150"))
SCAN = oblique_scan((2, 8, 8))
GRID = SCAN.grid
FIELD = Volume(np.ones((*GRID.shape, 3), np.float32), GRID)
TOKENS = [
    *(
        word.encode()
        for word in [
            "0",
            "-1",
            "2",
            "1e999",
            "1e-320",
            "1e30",
            "99999999999",
            "nan",
            "inf",
            "1,5",
            ".",
            "e",
            "null",
            "[]",
            "{}",
            "true",
            "é",
            "²",
            "٣",
            "%s",
        ]
    ),
    *(bytes([byte]) for byte in b"\"'(),;#=:/\\ \t\r\n\0\xff"),
    b"",
    b"9" * 5000,
    b"[" * 5000,
]
WORDS = [np.array(value, kind).tobytes() for kind in ("<i2", "<i4") for value in (0, -1, 1, 7, 32767)] + [
    np.array(value, kind).tobytes() for kind in ("<f4", "<f8") for value in (np.nan, np.inf, -3e38, 1e-38)
]


def damaged(content, rng, binary):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(min(len(content), 560 if binary else 2000) + 1)
        words = list(re.finditer(rb"[\w.+-]+", content[:2000]))
        lines = content.split(b"\n")
        match rng.randrange(6):
            case 0:
                content = content[: rng.randrange(len(content) + 1)]
            case _ if binary:
                word = rng.choice([*WORDS, rng.randbytes(1), rng.randbytes(2)])
                at -= at % len(word)
                content = content[:at] + word + content[at + len(word) :]
            case 1:
                line = rng.randrange(len(lines))
                content = b"\n".join(lines[:line] + [lines[line]] * rng.choice([0, 2]) + lines[line + 1 :])
            case 2 | 3 | 4 if words:
                word = rng.choice(words)
                content = (
                    content[: word.start()]
                    + rng.choice([*TOKENS, rng.choice(words)[0]])
                    + content[word.end() :]
                )
            case _:
                content = content[:at] + rng.choice(TOKENS) + content[at + rng.randrange(2) :]
    return content


def landmarks(path):
    assert np.isfinite(read_landmarks(path, GRID)).all()


def transform(path, convention=None):
    assert np.isfinite(
        read_transform(path, GRID, GRID, convention).TransformPoint(GRID.centre.tolist())
    ).all()


def scan(path):
    found = read_scan(path, "fixed")
    assert found.array.shape == found.grid.shape
    assert np.isfinite(found.array).all() and np.isfinite(found.grid.affine).all()


def own_nrrd(path):
    found = read_nrrd(path)
    assert found.array.shape[:3] == found.grid.shape
    assert np.isfinite(found.grid.to_index([0, 0, 0])).all()


def framed_field(path):
    write_nrrd(path, FIELD)
    path.write_bytes(
        path.read_bytes().replace(b"kinds", b"measurement frame: (0,1,0) (1,0,0) (0,0,1)\nkinds")
    )


def chain(path):
    sitk.WriteTransform(sitk.TranslationTransform(3), path.with_name("start.tfm"))
    geometry = {"Size": [4] * 3, "Index": [0] * 3, "Spacing": [9] * 3, "Origin": GRID.origin.tolist()}
    stage = {"Transform": "BSplineTransform", "InitialTransformParametersFileName": "start.tfm"}
    stage |= {"HowToCombineTransforms": "Add", "FixedImageDimension": 3, "BSplineTransformSplineOrder": 3}
    stage |= geometry | {f"Grid{key}": value for key, value in geometry.items()}
    path.write_text(format_parameters(stage | {"TransformParameters": [1] * 192}))


def itk_file(path):
    spline = sitk.BSplineTransformInitializer(to_sitk(SCAN), [1, 1, 1], 3)
    sitk.WriteTransform(sitk.CompositeTransform([sitk.Euler3DTransform(), spline]), path)


def segmentation(path):
    keys = {"ID": "a", "Name": "b", "Color": "1 0.5 0", "LabelValue": "1", "Layer": "0"}
    write_nrrd(path, Volume(SCAN.array > 50, GRID), keys={f"Segment0_{key}": keys[key] for key in keys})


def model_header(path):
    leaf = Trees(*map(np.int32, ([0], [-1])), np.float32([0]), np.int32([0]), np.ones((1, 4), np.float32))
    model = replace(load_model(BUNDLED / "standard.npz"), trees=leaf)
    training = {"scale": [1, 2], "least_thickness": 9}
    replace(model, features=model.features[:1], ranges=model.ranges[:1], training=training).save(path)
    with np.load(path) as stored:
        np.savez(path.with_name("trees.npz"), **vars(leaf))
        header = stored["header"].tobytes()
    path.write_bytes(header)


def model(path):
    with np.load(path.with_name("trees.npz")) as trees:
        np.savez(path.with_name("model.npz"), header=np.frombuffer(path.read_bytes(), np.uint8), **trees)
    found = load_model(path.with_name("model.npz"))
    assert all(0 < ensemble.members <= 1000 for ensemble in found.design.ensembles)


POINT = {"label": "a", "position": [1.5, 2, 3], "positionStatus": "defined"}
MARKUP = {"coordinateSystem": "RAS", "coordinateUnits": "mm", "controlPoints": [POINT] * 2}
SETTINGS = parameter_map("AffineTransform", (9,), levels=2, iterations=5, seed=0)
EULER = """Transform = "EulerTransform"
TransformParameters = [0.1, 0, 0, 1, 2, 3]
CenterOfRotationPoint = [1, 2, 3]
ComputeZYX = true
"""
FORMATS = {
    "a.mrk.json": (landmarks, json.dumps({"markups": [MARKUP]})),
    "a.fcsv": (landmarks, "# CoordinateSystem = LPS\n" + 'n,1.5,2,3,0,0,0,1,1,1,0,"a",,\n' * 2),
    "indices.txt": (landmarks, "index\n2\n1 2 1\n3 4 0\n"),
    "points.csv": (landmarks, "label;r;a;s;defined\na;1,5;2;1.234,5;1\nb;4;5;6;0\n"),
    "headless.csv": (landmarks, "1.5,2,3\n4,5,6\n"),
    "cases.csv": (read_cases, 'id,fixed,moving,register,field_convention\n1,~/a,"b c",yes,fsl\n2,a,b,,\n'),
    "table.csv": (read_table, 'id,mm\n\'=a,1.5\n"b,c",\n'),
    "settings.txt": (read_parameters, format_parameters(SETTINGS)),
    "euler.toml": (transform, EULER),
    "chain.txt": (transform, chain),
    "itk.tfm": (transform, itk_file),
    "itk.mat": (transform, lambda path: sitk.WriteTransform(sitk.AffineTransform(3), path)),
    "flirt.txt": (lambda path: transform(path, "fsl"), "1 0 0 2.5\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"),
    "field.nrrd": (transform, framed_field),
    "field.nii": (transform, lambda path: write_nifti(path, FIELD, (1006, (), ""), five_axes=True)),
    "scan.nii": (scan, lambda path: write_nifti(path, SCAN, qform=True)),
    "second.nii": (scan, lambda path: write_nifti(path, SCAN, kind=nibabel.Nifti2Image)),
    "scan.nii.gz": (scan, lambda path: write_nifti(path, SCAN)),
    "labels.seg.nrrd": (read_structures, segmentation),
    "own.nrrd": (own_nrrd, lambda path: write_nrrd(path, SCAN)),
    "packed.nrrd": (own_nrrd, lambda path: write_nrrd(path, FIELD, compress=True)),
    "model.json": (model, model_header),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, capfd, name):
    (reader, source), path = FORMATS[name], tmp_path / name
    path.write_text(source) if isinstance(source, str) else source(path)
    reader(path)
    sound, rng, refused = path.read_bytes(), random.Random(name), 0
    for _ in range(ROUNDS):
        path.write_bytes(damaged(sound, rng, binary=name.endswith((".nii", ".gz", ".mat"))))
        try:
            reader(path)
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > ROUNDS / 20
    assert capfd.readouterr() == ("", "")
