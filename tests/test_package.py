"""What gets shipped. `.ci/installs` also installs it and runs it, which takes minutes."""

import re
import tarfile
import zipfile
from pathlib import Path

from hatchling.build import build_sdist, build_wheel

import lisse

ROOT = Path(__file__).parents[1]


def test_a_wheel_built_from_the_sdist_holds_every_file_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with tarfile.open(tmp_path / build_sdist(str(tmp_path))) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    monkeypatch.chdir(next((tmp_path / "unpacked").iterdir()))
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    files = [path for path in (ROOT / "src").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert shipped == {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert {"lisse/py.typed", "lisse/report/page.html"} <= shipped


def test_the_api_page_has_every_public_name():
    named = re.findall(r"`(\w+)", (ROOT / "docs" / "api.md").read_text(encoding="utf-8"))
    assert set(lisse.__all__) - set(named) == set()
