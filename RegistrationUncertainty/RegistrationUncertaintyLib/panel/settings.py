"""Keeps the controls' state in the module's parameter node, so that it is saved with the scene."""

import json
from collections.abc import Callable
from typing import Any

from .controls import choose

# A control's kind is the end of its name. Its value is this property, and this signal announces a change.
KINDS = {
    "Selector": (None, "currentNodeChanged(vtkMRMLNode*)"),
    "Radio": ("checked", "toggled(bool)"),
    "Check": ("checked", "toggled(bool)"),
    "Path": ("currentPath", "currentPathChanged(QString)"),
    "Number": ("value", "valueChanged(int)"),
    "Length": ("value", "valueChanged(double)"),
    "Slider": ("value", "valueChanged(int)"),
    # Last, because what a combo box lists depends on the others.
    "Combo": ("currentData", "currentIndexChanged(int)"),
}
PARAMETER = "Controls"


class Settings:
    """Node selections are the node's references; all other values are one JSON parameter."""

    def __init__(self, ui: Any, parameterNode: Callable[[], Any], changed: Callable[[], None]) -> None:
        self._parameterNode, self._changed = parameterNode, changed
        self._selectors: dict[str, Any] = {}
        self._controls: dict[str, tuple[Any, str]] = {}
        self.editable = False
        """False while controls change because the scene does, and not because the user wants it."""
        for kind, (attribute, signal) in KINDS.items():
            for name in sorted(name for name in dir(ui) if name.endswith(kind)):
                control = getattr(ui, name)
                control.connect(signal, self._onEdit)
                if attribute:
                    self._controls[name] = control, attribute
                else:
                    self._selectors[name] = control
        self._defaults = self._values()

    def save(self) -> None:
        node = self._parameterNode()
        for name, selector in self._selectors.items():
            selected = selector.currentNode()
            node.SetNodeReferenceID(name, selected.GetID() if selected else None)
        node.SetParameter(PARAMETER, json.dumps(self._values()))

    def suspend(self) -> None:
        """Until :meth:`restore`. Selectors lose their nodes just after the scene has closed or loaded."""
        self.editable = False

    def restore(self) -> None:
        """Show what the scene holds, or the defaults if it holds nothing."""
        self.suspend()
        node = self._parameterNode()
        values = self._defaults | json.loads(node.GetParameter(PARAMETER) or "{}")
        for name, selector in self._selectors.items():
            selector.setCurrentNode(node.GetNodeReference(name))
        for name, (control, attribute) in self._controls.items():
            if attribute == "currentData":
                self._changed()
                choose(control, values[name])
            else:
                setattr(control, attribute, values[name])
        self.editable = True
        self._changed()

    def deselect(self, node: Any) -> None:
        """Call before a node is removed. A selector would otherwise move on to an unrelated node."""
        for selector in self._selectors.values():
            if selector.currentNode() is node:
                selector.setCurrentNode(None)

    def _values(self) -> dict[str, Any]:
        return {name: getattr(control, attribute) for name, (control, attribute) in self._controls.items()}

    def _onEdit(self) -> None:
        if self.editable:
            self._changed()
            self.save()
