"""Clears away a private folder. Run as a script, it does so once its parent has been killed.

It needs only the standard library, so that it starts within milliseconds.
"""

import os
import sys

NEW, READY, OLD = "new", "ready", "old"
"""A staging folder's parts: the work, the same once it is whole, and what that replaces."""


def clear_away(holder: str) -> None:
    """Finish or undo a replacement that was under way, and remove the rest of ``holder``."""
    import shutil
    from pathlib import Path

    folder = Path(holder)
    kept = folder / (READY if (folder / READY).is_dir() else OLD)
    for entry in list(kept.glob("*")):
        if not os.path.lexists(folder.parent / entry.name):
            entry.rename(folder.parent / entry.name)
    shutil.rmtree(folder, ignore_errors=True)


def _main(holder: str) -> None:
    if sys.stdin.buffer.read(1):
        return
    import time

    # The parent's other children may write, or hold files open, for a moment longer.
    for _ in range(50):
        clear_away(holder)
        if not os.path.lexists(holder):
            return
        time.sleep(0.1)


if __name__ == "__main__":
    _main(sys.argv[1])
