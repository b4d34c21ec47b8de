"""A user of the panel, who can reach only what is on show and enabled."""

import time

import slicer
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QTabWidget, QWidget

from .widgets import ctkCollapsibleButton


class User:
    """Controls go by their names in the Designer file.

    Dialogs are answered from ``answers``, in order. What they showed is in ``errors`` and ``questions``,
    and the files handed to the desktop are in ``opened``.
    """

    def __init__(self, window, scene):
        self._window, self._scene = window, scene
        self.answers, self.errors, self.questions, self.opened = [], [], [], []

    def look_at(self, name):
        """The PySide6 widget, with its section unfolded and its tab in front."""
        widget = page = self._window.findChild(QWidget, name)
        assert widget is not None, f"The panel has no {name}"
        while page is not None:
            if isinstance(page, ctkCollapsibleButton):
                page.collapsed = False
            for tabs in self._window.findChildren(QTabWidget):
                if tabs.indexOf(page) >= 0:
                    tabs.setCurrentWidget(page)
            page = page.parentWidget()
        return widget

    def can_use(self, name):
        widget = self.look_at(name)
        return widget.isVisible() and widget.isEnabled()

    def read(self, name):
        """A label's or a button's text; empty if it is hidden."""
        widget = self.look_at(name)
        return widget.text() if widget.isVisible() else ""

    def options(self, name):
        combo = self.look_at(name)
        return [combo.itemText(row) for row in range(combo.count())]

    def click(self, name, *answers):
        self.answers += answers
        button = self._use(name)
        QTest.mouseClick(button, Qt.LeftButton, pos=QPoint(6, button.height() // 2))
        assert not self.answers, "No dialog came up"

    def click_row(self, name, row):
        rows = self._use(name)
        QTest.mouseClick(rows.viewport(), Qt.LeftButton, pos=rows.visualItemRect(rows.item(row)).center())

    def choose(self, name, start):
        """Pick the shortest entry of a combo box whose text starts like this."""
        combo = self._use(name)
        row = combo.findText(min((text for text in self.options(name) if text.startswith(start)), key=len))
        combo.setCurrentIndex(row)
        combo.activated.emit(row)

    def select(self, **nodes):
        for name, node in nodes.items():
            selector = self._use(name)
            selector.setCurrentNode(node)
            assert selector.currentNode() is node, f"{name} does not offer {node.GetName()}"

    def set(self, **values):
        for name, value in values.items():
            control = self._use(name)
            assert control.setProperty(*(("currentPath", str(value)) if "Path" in name else ("value", value)))

    def click_in_view(self, ras):
        """Place a control point through the call that Slicer's markups widget makes. Gives list and index."""
        interaction = self._scene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
        assert interaction.GetCurrentInteractionMode() == interaction.Place, "The mouse places no points"
        selection = self._scene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
        points, event = (
            self._scene.GetNodeByID(selection.GetActivePlaceNodeID()),
            slicer.vtkMRMLInteractionEventData(),
        )
        event.SetWorldPosition(list(ras))
        upright = [1, 0, 0, 0, 1, 0, 0, 0, 1]
        index = points.GetDisplayNode().UpdateActiveControlPointWorld(
            points.GetControlPointPlacementStartIndex(), event, upright, None, None, points.PositionDefined
        )
        if not interaction.GetPlaceModePersistence():
            interaction.SwitchToViewTransformMode()
        return points, index

    def wait_until(self, condition, seconds=300):
        """Run the event loop meanwhile. The limit only keeps a broken test from hanging."""
        end = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < end and not self.errors, self.errors or "Waited in vain"
            time.sleep(0.02)
            QApplication.processEvents()

    def wait_for_job(self):
        assert self.can_use("cancelButton"), self.errors or "No job is running"
        self.wait_until(lambda: not self.can_use("cancelButton"))

    def run(self, name, *answers):
        """Press a button, and wait until its job has succeeded."""
        self.click(name, *answers)
        self.wait_for_job()
        assert not self.errors, self.errors

    def _use(self, name):
        assert self.can_use(name), f"{name} is hidden or disabled"
        return self.look_at(name)
