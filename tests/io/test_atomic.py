import errno
import os
import signal
import subprocess
import sys

import pytest

from lisse.io.atomic import open_atomically, write_atomically


@pytest.fixture(params=["anonymous file", "named temporary file"])
def path(request, monkeypatch, tmp_path):
    if request.param == "named temporary file":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    umask = os.umask(0o022)
    yield tmp_path / "out.csv"
    os.umask(umask)


def list_contents(directory):
    return [(path.name, path.read_text()) for path in directory.iterdir()]


def test_failed_write_leaves_only_the_old_file(path):
    path.write_text("old")
    with pytest.raises(OSError, match=r"No space left.*out\.csv"), open_atomically(path) as file:
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert list_contents(path.parent) == [("out.csv", "old")]


def test_before_replace_can_cancel_the_write(path):
    def cancel():
        raise ValueError("edited meanwhile")

    path.write_text("old")
    with pytest.raises(ValueError, match="edited"), open_atomically(path, before_replace=cancel) as file:
        file.write(b"new")
    assert list_contents(path.parent) == [("out.csv", "old")]


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes")
@pytest.mark.parametrize(
    ("input_mode", "old_mode", "expected"),
    [
        *[(0o644, None, 0o644), (0o444, None, 0o644), (0o640, None, 0o640), (0o600, None, 0o600)],
        *[(0o644, 0o600, 0o600), (0o644, 0o664, 0o664), (0o600, 0o644, 0o600)],
    ],
)
def test_output_is_no_more_readable_than_the_input_or_the_old_file(path, input_mode, old_mode, expected):
    input_path = path.with_name("in.csv")
    for existing, mode in ((input_path, input_mode), (path, old_mode)):
        if mode:
            existing.touch()
            existing.chmod(mode)
    write_atomically(path, b"new", permissions_from=input_path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", expected)


@pytest.mark.skipif(os.name == "nt", reason="symbolic links need a privilege")
def test_symbolic_link_stays_a_link(path):
    path.symlink_to("real.csv")
    write_atomically(path, b"new")
    assert path.is_symlink()
    assert path.with_name("real.csv").read_bytes() == b"new"


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="elsewhere a hidden temporary file remains")
def test_killed_process_leaves_only_the_old_file(tmp_path):
    (tmp_path / "out.csv").write_text("old")
    script = """if True:
        import os, pathlib, signal
        from lisse.io.atomic import open_atomically
        with open_atomically(pathlib.Path("out.csv")) as file:
            file.write(bytes(100_000))
            os.kill(os.getpid(), signal.SIGKILL)
    """
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    assert list_contents(tmp_path) == [("out.csv", "old")]
