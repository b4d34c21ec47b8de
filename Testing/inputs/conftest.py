import locale
import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def _locales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("locales")
    if shutil.which("localedef"):
        subprocess.run(["localedef", "-i", "de_DE", "-f", "ISO-8859-1", folder / "de_DE"], check=False)
    return folder


@pytest.fixture
def decimal_comma(_locales, monkeypatch):
    """A real German locale, as Qt sets it on a German desktop."""
    monkeypatch.setenv("LOCPATH", str(_locales))
    before = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "de_DE")
    except locale.Error:
        pytest.skip("there is no German locale")
    monkeypatch.setenv("LC_NUMERIC", "de_DE")
    yield
    locale.setlocale(locale.LC_NUMERIC, before)
