"""``slicer.app``, ``slicer.modules``, ``qt`` and ``ctk``."""

import importlib
import sys
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest
import slicer
import slicer.util
from PySide6.QtCore import Property, QCoreApplication, QEvent, QObject, QTimer, Signal, qInstallMessageHandler
from PySide6.QtWidgets import QApplication, QMessageBox, QScrollArea, QVBoxLayout, QWidget

from mrml_scene import application_logic, new_scene, strict_vtk

from . import base_classes, extensions
from .pythonqt import ProxyClass, positional, wrap
from .user import User
from .widgets import UiLoader, stored


class ctkMessageBox(QMessageBox):
    def setProperty(self, name, value):
        """PythonQt's enums are integers."""
        return super().setProperty(name, type(self.property(name))(value))

    def exec_(self):
        user = Application.current.user
        if self.icon() == QMessageBox.Critical:
            user.errors.append(self.text())
            return QMessageBox.Ok.value
        user.questions.append(self.text())
        return (QMessageBox.Ok if user.answers.pop(0) else QMessageBox.Cancel).value


class qSlicerScriptedLoadableModuleWidget(QWidget):
    isEntered = stored(bool, False)

    def self(self):
        return self.python


class qSlicerScriptedLoadableModule(QObject):
    name, path, title, helpText, acknowledgementText = (stored(str, "") for _ in range(5))
    categories, contributors, dependencies = (stored("QStringList", []) for _ in range(3))
    widget = None

    def widgetRepresentation(self):
        if self.widget is None:
            self.widget = qSlicerScriptedLoadableModuleWidget()
            QVBoxLayout(self.widget).setContentsMargins(0, 0, 0, 0)
            self.widget.python = getattr(sys.modules[self.name], f"{self.name}Widget")(wrap(self.widget))
            self.widget.python.setup()
        return self.widget


class qSlicerModuleManager(QObject):
    def module(self, name):
        return getattr(slicer.modules, name.lower(), None)


class qMRMLSliceWidget(QObject):
    def sliceLogic(self):
        return self.logic


class qSlicerLayoutManager(QObject):
    """Slicer's layout logic makes the view nodes. This gives each slice node its logic, as a view would."""

    layout = Property(
        int,
        lambda self: self.logic.GetLayoutNode().GetViewArrangement(),
        lambda self, layout: self.logic.GetLayoutNode().SetViewArrangement(layout),
    )

    def __init__(self, scene):
        super().__init__()
        self.scene, self.logic = scene, slicer.vtkMRMLLayoutLogic()
        self.logic.SetMRMLScene(scene)
        self.layout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView

    def sliceViewNames(self):
        return [node.GetLayoutName() for node in self.scene.GetNodesByClass("vtkMRMLSliceNode")]

    def sliceWidget(self, name):
        node, application = (
            self.scene.GetSingletonNode(name, "vtkMRMLSliceNode"),
            application_logic(self.scene),
        )
        if node is None:
            return None
        widget = qMRMLSliceWidget(self)
        widget.logic = application.GetSliceLogic(node)
        if widget.logic is None:
            widget.logic = slicer.vtkMRMLSliceLogic()
            widget.logic.SetMRMLApplicationLogic(application)
            widget.logic.SetMRMLScene(self.scene)
            widget.logic.SetSliceNode(node)
            application.GetSliceLogics().AddItem(widget.logic)
        return widget


class qSlicerApplication(QObject):
    startupCompleted = Signal()
    applicationName, majorVersion, minorVersion = stored(str, "Slicer"), stored(int, 5), stored(int, 12)
    defaultScenePath = Property(str, lambda self: str(Application.current.home))

    def __init__(self, scene, window):
        super().__init__()
        logic, layouts, modules = (
            application_logic(scene),
            qSlicerLayoutManager(scene),
            qSlicerModuleManager(),
        )
        self.applicationLogic, self.topLevelWidgets = lambda: logic, lambda: [window]
        self.layoutManager, self.moduleManager = lambda: layouts, lambda: modules
        self.processEvents, self.testingEnabled = QApplication.processEvents, lambda: False


def _module(name, **members):
    module = ModuleType(name)
    vars(module).update(members)
    return module


def _integers(enum_holder, *names):
    return SimpleNamespace(**{name: getattr(enum_holder, name).value for name in names})


def _choose_path(*arguments):
    return str(Application.current.user.answers.pop(0))


# Modules that import these keep them, so they are made once and ask for the current application.
QT = _module(
    "qt",
    Qt=SimpleNamespace(PlainText=0),
    QTimer=ProxyClass(QTimer),
    QMessageBox=_integers(QMessageBox, "Ok", "Cancel", "Critical", "Question"),
    QFileDialog=SimpleNamespace(getSaveFileName=_choose_path, getExistingDirectory=_choose_path),
    QUrl=SimpleNamespace(fromLocalFile=positional(lambda path: Path(str.__str__(path)))),
    QDesktopServices=SimpleNamespace(openUrl=lambda url: Application.current.user.opened.append(url)),
    QStandardPaths=SimpleNamespace(
        AppLocalDataLocation=9, writableLocation=lambda kind: str(Application.current.home)
    ),
    QApplication=SimpleNamespace(overrideCursor=lambda: None),
)
CTK = _module("ctk", ctkMessageBox=ProxyClass(ctkMessageBox))
I18N = _module("slicer.i18n", tr=lambda text: text, translate=lambda context, text: text)


class Application:
    """One run of the application. ``home`` is where it may keep files."""

    current = None

    def __init__(self, home, patch):
        self.qt = QApplication.instance() or QApplication([])
        self.home, self.scene, self.modules, self._patch = home, new_scene(), [], patch
        self.window = QScrollArea(objectName="qSlicerMainWindow", widgetResizable=True)
        self.window.resize(480, 900)
        self.user = User(self.window, self.scene)
        self.app = qSlicerApplication(self.scene, self.window)
        patch.setattr(Application, "current", self)
        patch.setattr(slicer.util, "loadUI", lambda path: UiLoader().load_file(path))
        for name, value in {
            "app": wrap(self.app),
            "modules": SimpleNamespace(),
            "selfTests": {},
            "qSlicerScriptedLoadableModuleWidget": ProxyClass(qSlicerScriptedLoadableModuleWidget),
        }.items():
            patch.setattr(slicer, name, value, raising=False)
        modules = {"qt": QT, "ctk": CTK, "slicer.i18n": I18N, "slicer.ScriptedLoadableModule": base_classes}
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)

    def add_slicer_elastix(self, executable):
        self._patch.setitem(sys.modules, "Elastix", extensions.elastix_module(executable, self.home))
        slicer.modules.elastix = None

    def add_sample_data(self):
        """Gives the list that the registered sources go to."""
        sources = []
        self._patch.setitem(sys.modules, "SampleData", extensions.sample_data_module(sources))
        slicer.modules.sampledata = None
        return sources

    def load_module(self, name):
        """As at start-up: import the file and make the class of its name."""
        source, module = importlib.import_module(name), qSlicerScriptedLoadableModule()
        module.name, module.path = name, source.__file__
        setattr(slicer.modules, name.lower(), wrap(module))
        module.python = getattr(source, name)(wrap(module))
        self.modules.append(module)
        return module

    def enter(self, module):
        """Select the module. Gives its Python widget."""
        widget = module.widgetRepresentation()
        self.window.setWidget(widget)
        self.window.show()
        widget.isEntered = True
        widget.python.enter()
        return widget.python

    def quit(self):
        for module in self.modules:
            if module.widget is not None:
                module.widget.python.cleanup()
        self.scene.RemoveAllObservers()
        self.window.deleteLater()
        QCoreApplication.sendPostedEvents(None, QEvent.DeferredDelete)


@contextmanager
def running(home):
    """Fails on VTK errors, Qt warnings, exceptions that either swallowed, and error dialogs left unread."""
    warnings = []
    with pytest.MonkeyPatch.context() as patch, strict_vtk():
        application = Application(home, patch)
        qInstallMessageHandler(lambda kind, context, text: warnings.append(text))
        try:
            yield application
        finally:
            application.quit()
            qInstallMessageHandler(None)
    # The offscreen platform remarks on window features that it lacks.
    problems = application.user.errors + [text for text in warnings if not text.startswith("This plugin")]
    assert not problems, problems
