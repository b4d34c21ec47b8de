"""The process that runs elastix for the driver. A script, so that it starts without the package.

Each line of standard input is one run's command line, as JSON. Each line of standard output answers
one: ``null``, or why it failed. The process ends when its input does, so it never outlives its parent.
"""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

_running: list[subprocess.Popen[bytes]] = []


def _with_executable(executable: str, arguments: list[str]) -> None:
    nowhere = subprocess.DEVNULL
    flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    _running[:] = [
        subprocess.Popen(
            [executable, *arguments], stdin=nowhere, stdout=nowhere, stderr=nowhere, creationflags=flags
        )
    ]
    if status := _running[0].wait():
        raise RuntimeError("it crashed" if status < 0 else f"exit status {status}")


@cache
def _image(name: str) -> Any:
    import SimpleITK as sitk

    return sitk.ReadImage(name)


def _with_simpleitk(arguments: list[str]) -> None:
    import SimpleITK as sitk

    options = list(zip(arguments[::2], arguments[1::2], strict=True))
    single = dict(options)
    maps = [sitk.ReadParameterFile(value) for key, value in options if key == "-p"]
    elastix = sitk.ElastixImageFilter()
    elastix.SetFixedImage(_image(single["-f"]))
    elastix.SetMovingImage(_image(single["-m"]))
    if "-fMask" in single:
        elastix.SetFixedMask(_image(single["-fMask"]))
    if "-t0" in single:
        elastix.SetInitialTransformParameterFileName(single["-t0"])
    elastix.SetNumberOfThreads(int(single["-threads"]))
    elastix.SetOutputDirectory(single["-out"])
    elastix.LogToConsoleOff()
    elastix.LogToFileOff()
    # SimpleITK ends by resampling the moving image, which nobody reads and which takes as long as a
    # member's optimisation. A last stage that cannot start spares that; the others are written by then.
    elastix.SetParameterMaps([*maps, {"Registration": ["None"]}])
    with suppress(RuntimeError):
        elastix.Execute()
    if not Path(single["-out"], f"TransformParameters.{len(maps) - 1}.txt").exists():
        # The reason is only in the log, which is too slow to write every time.
        elastix.SetParameterMaps(maps)
        elastix.LogToFileOn()
        elastix.Execute()


def _listen(runs: "queue.Queue[list[str]]") -> None:
    try:
        for line in sys.stdin:
            runs.put(json.loads(line))
    finally:
        if sys.platform != "win32":
            # The driver makes this process lead a group, which also holds what a wrapper script starts.
            with suppress(OSError):
                os.killpg(os.getpid(), signal.SIGKILL)
        for process in _running:
            process.kill()
        os._exit(0)


def main(executable: str) -> None:
    # elastix prints even with its log off, so answers get the real output to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    runs: queue.Queue[list[str]] = queue.Queue()
    threading.Thread(target=_listen, args=(runs,), daemon=True).start()
    while True:
        arguments = runs.get()
        Path(arguments[arguments.index("-out") + 1]).mkdir(exist_ok=True)
        try:
            _with_executable(executable, arguments) if executable else _with_simpleitk(arguments)
            failure = None
        except (RuntimeError, OSError) as error:
            failure = str(error)
        print(json.dumps(failure), file=answers, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
