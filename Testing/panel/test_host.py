"""The host refuses what would fail in Slicer. Without that, the other tests would say little."""

import pytest

from cmake_lists import MODULE
from host.application import running
from host.widgets import UiLoader

FORM = MODULE / "Resources/UI/RegistrationUncertainty.ui"


@pytest.mark.parametrize(
    "mistake",
    [
        "ui.applyButton.text()",
        "ui.presetCombo.currentIndex()",
        "ui.presetCombo.addItem('Quick', userData='quick')",
        "ui.fixedSelector.setNoneEnabled(True)",
        "ui.advancedSection.setCollapsed(False)",
        "ui.applyButton.note = 1",
        "ui.applyButton.connect('clicked(int)', print)",
        "ui.limitsCheck.checkStateChanged.connect(print)",
    ],
)
def test_what_only_pyside_allows_is_refused(app, mistake):
    with pytest.raises((AttributeError, TypeError)):
        exec(mistake, {"ui": app.widget.ui})


def test_a_callback_gets_the_arguments_that_it_declares(app):
    received = []
    app.widget.ui.featuresCheck.clicked.connect(lambda name="default": received.append(name))
    app.user.click("featuresCheck")
    assert received == [True]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('name="noneEnabled"', 'name="noneAllowed"'),
        ("<slot>setMRMLScene", "<slot>setScene"),
        ("<signal>mrml", "<signal>"),
    ],
)
def test_a_faulty_designer_file_is_refused(app, tmp_path, right, wrong):
    (tmp_path / "form.ui").write_text(
        FORM.read_text(encoding="utf-8").replace(right, wrong), encoding="utf-8"
    )
    with pytest.raises(AttributeError):
        UiLoader().load_file(tmp_path / "form.ui")


def raise_in_a_timer(app):
    import qt

    timer = qt.QTimer()
    timer.timeout.connect(lambda: (timer.stop(), 1 / 0))
    timer.start()
    app.user.wait_until(lambda: not timer.active)


def raise_in_an_observer(app):
    app.scene.AddObserver("ModifiedEvent", lambda caller, event: 1 / 0)
    app.scene.Modified()


def cause_a_vtk_error(app):
    app.scene.EndState(app.scene.ImportState)


def cause_a_qt_warning(app):
    app.window.startTimer(-1)


def show_an_error(app):
    import slicer

    slicer.util.errorDisplay("Unread")


@pytest.mark.parametrize(
    "fault", [raise_in_a_timer, raise_in_an_observer, cause_a_vtk_error, cause_a_qt_warning, show_an_error]
)
def test_what_slicer_would_only_log_fails_the_test(tmp_path, fault):
    with pytest.raises(AssertionError), running(tmp_path) as app:
        fault(app)
