"""Small services that every section of the panel needs."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer

from ..results.errors import UncertaintyError


def setChoices(combo: Any, choices: Sequence[tuple[str, str]]) -> None:
    """Make a combo box list these (key, text) pairs. The current key stays selected if it is among them."""
    if [(combo.itemData(row), combo.itemText(row)) for row in range(combo.count)] == list(choices):
        return
    current = combo.currentData
    combo.blockSignals(True)
    combo.clear()
    for key, text in choices:
        combo.addItem(text, key)
    choose(combo, current)
    combo.blockSignals(False)


def choose(combo: Any, key: str | None) -> None:
    """Select the entry with this key, or else the first."""
    combo.currentIndex = max(combo.findData(key or ""), 0) if combo.count else -1


def setNotice(label: Any, lines: Sequence[str]) -> None:
    """A label that takes no room while it has nothing to say."""
    label.text = "\n".join(lines)
    label.visible = bool(lines)


def sceneIsSettled() -> bool:
    """Loading and saving a scene run the event loop, and with it our timers, while they are half done."""
    return not slicer.mrmlScene.GetStates()


def onClick(button: Any, action: Callable[[], None]) -> None:
    def clicked() -> None:
        with errorsInDialog():
            action()

    button.clicked.connect(clicked)


@contextmanager
def errorsInDialog() -> Iterator[None]:
    """PythonQt would only print an exception, where few users look."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, UncertaintyError):
            logging.exception("RegistrationUncertainty failed")
        # Messages quote node names, which must not be read as markup.
        slicer.util.errorDisplay(str(error), textFormat=qt.Qt.PlainText)


def askSavePath(title: str, suggestion: str, fileTypes: str) -> str:
    """Empty if the user cancels. The dialog asks before it returns a file that exists."""
    start = str(Path(slicer.app.defaultScenePath, suggestion))
    return qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, start, fileTypes)


def askFolder(title: str) -> str:
    """Empty if the user cancels."""
    return qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title, slicer.app.defaultScenePath)
