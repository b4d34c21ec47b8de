"""The child process that runs one job for the scene layer.

It reads the arguments of one public function as a line of JSON, and appends its progress and then its
answer to a file in the job folder. When its input closes, the application has gone.
"""

import inspect
import json
import os
import queue
import sys
import threading
import traceback
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import RegistrationUncertaintyLib as ru

from ..results.errors import InputError, UncertaintyError, explain
from ..results.messages import MESSAGES, as_line
from .process import collect_seldom


def main(folder: str, name: str) -> NoReturn:
    collect_seldom()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(_take_input(), requests), daemon=True).start()
    messages = Path(folder, MESSAGES).open("ab", buffering=0)  # noqa: SIM115

    def send(**message: Any) -> None:
        messages.write(as_line(message))

    try:
        function = getattr(ru, name)
        arguments = json.loads(requests.get())
        if "progress" in inspect.signature(function).parameters:
            arguments["progress"] = lambda stage, done: send(stage=stage, done=done)
        send(value=function(**arguments))
    except (UncertaintyError, MemoryError, OSError) as error:
        send(error=explain(error), bad_input=isinstance(error, InputError))
    except Exception as error:
        traceback.print_exc()
        send(error=f"The job failed with {error!r}; please report this, with Slicer's log.")
    # Unloading numba and ITK would only keep the user waiting.
    os._exit(0)


def _take_input() -> BinaryIO:
    """On Windows, loading a library hangs while a thread waits on the standard input itself."""
    private = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    return private


def _listen(pipe: BinaryIO, requests: queue.SimpleQueue[bytes]) -> NoReturn:
    for line in pipe:
        requests.put(line)
    # elastix ends with this process, and the job folder's janitor removes the files.
    os._exit(1)
