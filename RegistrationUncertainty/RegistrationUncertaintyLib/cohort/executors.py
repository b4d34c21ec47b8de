"""Where cases run. Both ways yield each case's id and answer as it ends, and stop the rest when closed."""

from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from math import prod
from pathlib import Path

import psutil
import SimpleITK as sitk

from ..inputs.guards import itk_reading
from ..results.errors import InputError
from .case import Job
from .worker import Answer, Workers, run_in_child

Answers = Generator[tuple[str, Answer], None, None]

# An assessment's peak memory is about a fixed part, and a part for each voxel of its larger image.
_BYTES_PER_CASE, _BYTES_PER_VOXEL = 1.3e9, 40


def run_locally(jobs: Mapping[str, Job], at_once: int) -> Answers:
    with ThreadPoolExecutor(at_once) as threads, closing(Workers()) as workers:
        ids = {threads.submit(workers.run, job): case_id for case_id, job in jobs.items()}
        for future in as_completed(ids):
            yield ids[future], future.result()


def run_on_cluster(jobs: Mapping[str, Job], address: str) -> Answers:
    """Dask gives the case of a worker that dies to another one."""
    try:
        import distributed
    except ImportError as error:
        raise InputError("A cluster needs Dask; install this package with its extra [cluster].") from error
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}; start it, or correct the address."
        ) from error
    with client:
        ids = {client.submit(run_in_child, job, pure=False): case_id for case_id, job in jobs.items()}
        for future in distributed.as_completed(ids, loop=client.loop):
            try:
                answer = future.result()
            except Exception as error:
                answer = Answer(reason=f"The cluster could not run it ({type(error).__name__}: {error}).")
            case_id = ids.pop(future)
            future.release()
            yield case_id, answer


def cases_that_fit(images: Iterable[Path]) -> int:
    """How many cases the free memory holds at once, were each as large as the largest of ``images``."""
    needed = _BYTES_PER_CASE + _BYTES_PER_VOXEL * max(map(_voxels, images), default=0)
    return max(1, int(psutil.virtual_memory().available / needed))


def _voxels(image: Path) -> int:
    """From the header, or DICOM's size at two bytes a voxel. A bad image fails later, as its case."""
    try:
        if image.is_dir():
            return sum(file.stat().st_size for file in image.iterdir()) // 2
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(image))
        with itk_reading(str(image), "is unreadable"):
            reader.ReadImageInformation()
        return prod(reader.GetSize())
    except (InputError, OSError):
        return 0
