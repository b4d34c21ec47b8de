"""Stand-ins for the CTK and MRML widgets that the panel uses, and a loader for Designer files."""

import uuid
import xml.etree.ElementTree as ElementTree

import vtk
from PySide6.QtCore import Property, QBuffer, QRect, Signal
from PySide6.QtUiTools import QUiLoader
from PySide6.QtWidgets import (
    QAbstractButton,
    QComboBox,
    QHBoxLayout,
    QLineEdit,
    QStyle,
    QStyleOptionButton,
    QStylePainter,
    QToolButton,
    QWidget,
)
from shiboken6 import isValid

from .members import names
from .pythonqt import class_name, unwrap, wrap


def stored(kind, default, changed=lambda self, value: None):
    """A Qt property that keeps its value, and calls ``changed`` after an assignment."""
    key = uuid.uuid4().hex

    def assign(self, value):
        vars(self)[key] = value
        changed(self, value)

    return Property(kind, lambda self: vars(self).get(key, default), assign)


def _row(parent, *widgets):
    layout = QHBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)


class qMRMLWidget(QWidget):
    mrmlSceneChanged = Signal(object)

    def setMRMLScene(self, scene):
        self.mrmlSceneChanged.emit(scene)


class ctkCollapsibleButton(QAbstractButton):
    HEADER = 24

    def _fold(self, collapsed):
        self.setMaximumHeight(self.HEADER if collapsed else 2**24 - 1)
        self.setMinimumHeight(self.HEADER if collapsed else 0)

    collapsed = stored(bool, False, _fold)

    def __init__(self, parent):
        super().__init__(parent)
        self.setContentsMargins(0, self.HEADER, 0, 0)

    def paintEvent(self, event):
        option = QStyleOptionButton()
        option.initFrom(self)
        option.rect = QRect(0, 0, self.width(), self.HEADER)
        painter = QStylePainter(self)
        painter.drawControl(QStyle.CE_PushButton, option)
        painter.drawText(8, 17, f"{'▸' if self.collapsed else '▾'}  {self.text()}")


class ctkPathLineEdit(QWidget):
    currentPathChanged = Signal(str)
    currentPath = Property(str, lambda self: self.edit.text(), lambda self, path: self.edit.setText(path))
    nameFilters = stored("QStringList", [])
    showHistoryButton = stored(bool, True)

    def __init__(self, parent):
        super().__init__(parent)
        self.edit = QLineEdit()
        self.edit.textChanged.connect(self.currentPathChanged)
        _row(self, self.edit, QToolButton(text="..."))


class qMRMLNodeComboBox(QWidget):
    """Keeps the habits of Slicer's selector that can surprise a panel.

    A new node is not selected. Removing the selected node selects its neighbour, and renaming it counts
    as a new selection. The list is rebuilt, and the selection lost, when an import or a close has ended.
    """

    currentNodeChanged = Signal(object)
    nodeTypes = stored("QStringList", [])
    showChildNodeTypes = stored(bool, True)
    noneEnabled = stored(bool, False)
    noneDisplay = stored(str, "None")
    addEnabled = stored(bool, True)
    removeEnabled = stored(bool, True)

    def __init__(self, parent):
        super().__init__(parent)
        self.combo = QComboBox(sizeAdjustPolicy=QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.combo.currentIndexChanged.connect(self._announce)
        self.scene = None
        self.setEnabled(False)
        _row(self, self.combo)

    def setMRMLScene(self, scene):
        @vtk.calldata_type(vtk.VTK_OBJECT)
        def added(caller, event, node):
            if not scene.IsImporting():
                self._add(node)

        @vtk.calldata_type(vtk.VTK_OBJECT)
        def removed(caller, event, node):
            if not scene.IsClosing():
                self.combo.removeItem(self.combo.findData(node.GetID()))

        self.scene = scene
        self.setEnabled(True)
        if self.noneEnabled:
            self.combo.addItem(self.noneDisplay, "")
        self._rebuild()
        # The priorities of qMRMLSceneModel.
        scene.AddObserver(scene.NodeAddedEvent, added, 10.0)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, removed, -10.0)
        scene.AddObserver(scene.EndImportEvent, self._rebuild)
        scene.AddObserver(scene.EndCloseEvent, self._rebuild)

    def currentNode(self):
        return self.scene.GetNodeByID(self.combo.currentData()) if self.combo.currentData() else None

    def setCurrentNode(self, node):
        index = self.combo.findData(node.GetID() if node else "")
        self.combo.setCurrentIndex(max(index, 0) if self.noneEnabled else index)

    def _announce(self):
        self.currentNodeChanged.emit(self.currentNode())

    def _rebuild(self, *event):
        first = int(self.noneEnabled)
        self.combo.model().removeRows(first, self.combo.count() - first)
        for node in self.scene.GetNodes():
            self._add(node)

    def _add(self, node):
        fits = node.IsA if self.showChildNodeTypes else node.GetClassName().__eq__
        if any(map(fits, self.nodeTypes)) and not node.GetHideFromEditors():
            self.combo.addItem(node.GetName(), node.GetID())
            node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._rename)

    def _rename(self, node, event):
        row = self.combo.findData(node.GetID()) if isValid(self) else -1
        if row >= 0 and self.combo.itemText(row) != node.GetName():
            self.combo.setItemText(row, node.GetName())
            if row == self.combo.currentIndex():
                self._announce()


class UiLoader(QUiLoader):
    """Refuses unknown properties and connections, which Qt's loader passes over in silence."""

    CUSTOM = (qMRMLWidget, ctkCollapsibleButton, ctkPathLineEdit, qMRMLNodeComboBox)

    def createWidget(self, kind, parent=None, name=""):
        for custom in self.CUSTOM:
            if custom.__name__ == kind:
                widget = custom(parent)
                widget.setObjectName(name)
                return widget
        return super().createWidget(kind, parent, name)

    def load_file(self, path):
        tree = ElementTree.parse(path).getroot()
        # Qt cannot connect signals that carry VTK objects in PySide6, so they are connected below.
        connections = tree.find("connections")
        tree.remove(connections)
        buffer = QBuffer()
        buffer.setData(ElementTree.tostring(tree))
        root = self.load(buffer)
        widgets = {widget.objectName(): widget for widget in [root, *root.findChildren(QWidget)]}
        for element in tree.iter("widget"):
            kind = class_name(widgets[element.get("name")])
            for name in (entry.get("name") for entry in element.findall("property")):
                if name not in names(kind, "properties"):
                    raise AttributeError(f"{path}: {kind} has no property {name!r}")
        for entry in connections:
            sender, receiver = (wrap(widgets[entry.findtext(end)]) for end in ("sender", "receiver"))
            slot = entry.findtext("slot")
            if slot not in names(class_name(unwrap(receiver)), "methods"):
                raise AttributeError(f"{path}: {receiver.name} has no slot {slot}")
            sender.connect(entry.findtext("signal"), getattr(receiver, slot.split("(")[0]))
        return wrap(root)
