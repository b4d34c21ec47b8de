"""Reading and writing polydata, with VTK. Imported only for such files, since VTK is slow to load."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import (
    vtkIdTypeArray,
    vtkLogger,
    vtkOutputWindow,
    vtkPoints,
    vtkStringOutputWindow,
)
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader, vtkPolyDataWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from ..results.errors import InputError
from ..results.grid import RAS_TO_LPS, Array
from .shapes import SECTIONS, Shape

_READERS = {
    ".vtk": vtkPolyDataReader,
    ".vtp": vtkXMLPolyDataReader,
    ".stl": vtkSTLReader,
    ".obj": vtkOBJReader,
}


def read_polydata(path: Path, name: str) -> Shape:
    """In LPS mm. Like Slicer, take a file for LPS unless it says SPACE=RAS."""
    reader = _READERS[path.suffix.lower()]()
    reader.SetFileName(str(path))
    with _complaints() as complaints:
        reader.Update()
    mesh = reader.GetOutput()
    sections = {section: cells for section, cells in _sections(mesh).items() if cells.GetNumberOfCells()}
    count = mesh.GetNumberOfPoints()
    ids = (vtk_to_numpy(cells.GetConnectivityArray()) for cells in sections.values())
    sound = all(cells.IsValid() for cells in sections.values()) and all(
        np.all((i >= 0) & (i < count)) for i in ids
    )
    if complaints.GetOutput() or not count or not sound:
        raise InputError(f"{name} is cut off, empty or not polydata; save it again as .vtk or .vtp.")
    records = {}
    for section, cells in sections.items():
        cells.ExportLegacyFormat(exported := vtkIdTypeArray())
        records[section] = vtk_to_numpy(exported).copy()
    space = mesh.GetFieldData().GetAbstractArray("SPACE")
    with path.open("rb") as file:
        ras = b"SPACE=RAS" in file.read(1024) or (space and space.GetVariantValue(0).ToString() == "RAS")
    return Shape(vtk_to_numpy(mesh.GetPoints().GetData()) * (RAS_TO_LPS if ras else np.ones(3)), records)


def write_polydata(path: Path, shape: Shape, point_data: Mapping[str, Array]) -> None:
    """A legacy .vtk file, marked as LPS, with arrays that have one row per point."""
    mesh = vtkPolyData()
    mesh.SetPoints(vtkPoints())
    mesh.GetPoints().SetData(numpy_to_vtk(shape.points.astype(np.float32), deep=True))
    for section, records in shape.cells.items():
        getattr(mesh, f"Set{section.capitalize()}")(cells := vtkCellArray())
        cells.ImportLegacyFormat(numpy_to_vtkIdTypeArray(records.astype(np.int64), deep=True))
    for name, values in point_data.items():
        array = numpy_to_vtk(values.astype(np.float32).reshape(len(values), -1), deep=True)
        array.SetName(name)
        mesh.GetPointData().AddArray(array)
    writer = vtkPolyDataWriter()
    writer.SetInputData(mesh)
    writer.SetHeader("RegistrationUncertainty output. SPACE=LPS")
    writer.SetFileTypeToBinary()
    # Many tractography tools read nothing newer.
    writer.SetFileVersion(42)
    writer.SetFileName(str(path))
    with _complaints():
        if not writer.Write():
            raise OSError(f"{path} could not be written")


def _sections(mesh: Any) -> dict[str, Any]:
    return {section: getattr(mesh, f"Get{section.capitalize()}")() for section in SECTIONS}


@contextmanager
def _complaints() -> Iterator[Any]:
    """VTK raises nothing, and returns what it could read. Only its message window tells of a fault."""
    earlier, window = vtkOutputWindow.GetInstance(), vtkStringOutputWindow()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkOutputWindow.SetInstance(window)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield window
    finally:
        vtkOutputWindow.SetInstance(earlier)
        vtkLogger.SetStderrVerbosity(verbosity)
