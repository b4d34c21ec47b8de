"""What Python may use of each Qt, CTK and Slicer class: a subset of what Slicer 5.10 exposes.

To use another member, look it up in the class's header and add it here. PythonQt shows properties,
slots, signals and invokable methods; of plain C++ methods, only those of Qt's own classes.
"""

from typing import NamedTuple


class Members(NamedTuple):
    """Names, separated by spaces. Signals and the slots of Designer files have their signatures."""

    base: str | None
    properties: str = ""
    read_only: str = ""
    methods: str = ""
    signals: str = ""


SET_SCENE = "setMRMLScene(vtkMRMLScene*)"

CLASSES = {
    "QObject": Members(None, "objectName", methods="blockSignals children deleteLater"),
    "QTimer": Members("QObject", "interval", "active", "start stop", "timeout()"),
    "QLayout": Members("QObject", methods="addWidget"),
    "QWidget": Members(
        "QObject", "enabled minimumSize sizePolicy styleSheet toolTip visible windowTitle", methods="layout"
    ),
    "QLabel": Members("QWidget", "text textFormat wordWrap"),
    "QAbstractButton": Members("QWidget", "checked text", "", "click", "clicked(bool) toggled(bool)"),
    "QComboBox": Members(
        "QWidget",
        "currentIndex sizeAdjustPolicy",
        "count currentData",
        "addItem clear findData itemData itemText",
        "activated(int) currentIndexChanged(int)",
    ),
    "QListWidget": Members(
        "QWidget",
        "currentRow",
        "count",
        "addItems clear",
        "itemClicked(QListWidgetItem*) currentRowChanged(int)",
    ),
    "QAbstractSlider": Members("QWidget", "maximum orientation value", signals="valueChanged(int)"),
    "QSpinBox": Members("QWidget", "maximum value", signals="valueChanged(int)"),
    "QDoubleSpinBox": Members("QWidget", "minimum singleStep suffix value", signals="valueChanged(double)"),
    "QProgressBar": Members("QWidget", "maximum value"),
    "QGroupBox": Members("QWidget", "title"),
    "QTabWidget": Members("QWidget", "currentIndex"),
    "ctkMessageBox": Members("QWidget", "icon standardButtons text textFormat", methods="exec_"),
    "ctkCollapsibleButton": Members("QAbstractButton", "collapsed"),
    "ctkPathLineEdit": Members(
        "QWidget", "currentPath nameFilters showHistoryButton", signals="currentPathChanged(QString)"
    ),
    "qMRMLWidget": Members("QWidget", methods=SET_SCENE, signals="mrmlSceneChanged(vtkMRMLScene*)"),
    "qMRMLNodeComboBox": Members(
        "QWidget",
        "addEnabled nodeTypes noneDisplay noneEnabled removeEnabled showChildNodeTypes",
        methods=f"currentNode setCurrentNode {SET_SCENE}",
        signals="currentNodeChanged(vtkMRMLNode*)",
    ),
    "qSlicerScriptedLoadableModuleWidget": Members("QWidget", read_only="isEntered", methods="self"),
    "qSlicerScriptedLoadableModule": Members(
        "QObject",
        "acknowledgementText categories contributors dependencies helpText title",
        "name path",
        "widgetRepresentation",
    ),
    "qSlicerModuleManager": Members("QObject", methods="module"),
    "qSlicerLayoutManager": Members("QObject", "layout", methods="sliceViewNames sliceWidget"),
    "qMRMLSliceWidget": Members("QObject", methods="sliceLogic"),
    "qSlicerApplication": Members(
        "QObject",
        read_only="applicationName defaultScenePath majorVersion minorVersion",
        methods="applicationLogic layoutManager moduleManager processEvents testingEnabled topLevelWidgets",
        signals="startupCompleted()",
    ),
}


def names(class_name, kind):
    """The class's own and inherited members of one kind."""
    members = CLASSES[class_name]
    return getattr(members, kind).split() + (names(members.base, kind) if members.base else [])
