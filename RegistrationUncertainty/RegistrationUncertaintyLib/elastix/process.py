"""The driver's end of one ``child.py`` process: asking it, seeing that it has hung, and ending it."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

IDLE_SECONDS = 15.0
"""A run that neither computes nor writes for this long has hung, however slow the computer is."""

_LOOKS_WHILE_IDLE = 10


class Child:
    """``executable`` is "" for the elastix inside SimpleITK. It works in ``folder``."""

    def __init__(self, executable: str, folder: Path) -> None:
        self.alive = True
        self.hung: str | None = None
        self._stopping = threading.Lock()
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("child.py")), executable],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=_environment(executable),
            text=True,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def ask(self, arguments: list[str], seconds: float, output: Path) -> str | None:
        """Run elastix for at most ``seconds``. None, or why it failed. ``output`` is where it writes."""
        assert self._process.stdin and self._process.stdout
        answered = threading.Event()
        threading.Thread(target=self._watch, args=(answered, seconds, output), daemon=True).start()
        try:
            print(json.dumps(arguments), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())
        except (OSError, ValueError):
            self.stop()
            return self.hung or "it crashed"
        finally:
            answered.set()

    def stop(self) -> None:
        """End the process and all that it started."""
        with self._stopping:
            if not self.alive:
                return
            self.alive = False
            if sys.platform == "win32":
                command = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
                subprocess.run(command, capture_output=True, creationflags=subprocess.CREATE_NO_WINDOW)
            else:
                with suppress(OSError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                with suppress(OSError):
                    pipe.close()

    def _watch(self, answered: threading.Event, seconds: float, output: Path) -> None:
        """Looks are counted and not timed, so that a computer's sleep is no hang."""
        pause, looks, idle, last = IDLE_SECONDS / _LOOKS_WHILE_IDLE, 0, 0, None
        while not answered.wait(pause):
            work = self._work_done(output)
            looks, idle, last = looks + 1, idle + 1 if work == last else 0, work
            if idle >= _LOOKS_WHILE_IDLE:
                self.hung = f"it hung, doing nothing for {IDLE_SECONDS:g} s"
            elif looks * pause >= seconds:
                self.hung = f"it hung, giving no answer within {seconds:g} s"
            if self.hung:
                return self.stop()
        return None

    def _work_done(self, output: Path) -> tuple[float, int] | None:
        """CPU seconds, and bytes written: an elastix in a container shows only the latter."""
        import psutil

        try:
            child = psutil.Process(self._process.pid)
            seconds = sum(sum(one.cpu_times()[:4]) for one in (child, *child.children(recursive=True)))
            return seconds, sum(file.stat().st_size for file in output.glob("*"))
        except (psutil.Error, OSError):
            return None


def _environment(executable: str) -> dict[str, str]:
    """elastix's own builds, and SlicerElastix's, keep their libraries beside the program or in ../lib."""
    environment = dict(os.environ)
    if executable and Path(executable).parent != Path("/usr/bin"):
        variable = {"win32": "PATH", "darwin": "DYLD_LIBRARY_PATH"}.get(sys.platform, "LD_LIBRARY_PATH")
        folders = [environment.get(variable), Path(executable).parent, Path(executable).parents[1] / "lib"]
        environment[variable] = os.pathsep.join(str(folder) for folder in folders if folder)
    return environment
