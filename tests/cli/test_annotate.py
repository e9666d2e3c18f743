import subprocess
import sys
from pathlib import Path

import pytest
from annotate.requesting import fetch_state, post_label, send_request
from workflow.annotating import make_frame
from workflow.frame_files import write_frame
from workflow.sessions import (
    label_rows,
    open_session,
    read_saved_labels,
    use_first_rows_as_queries,
    wait_until,
)

import lisse
from lisse.annotate.server import open_listener


@pytest.fixture(autouse=True)
def _write_input(run_cli, stub_estimator, monkeypatch):
    use_first_rows_as_queries(monkeypatch)
    write_frame(make_frame(200), "data.csv")


def test_browser_gets_the_url_and_the_summary_is_printed(run_cli, monkeypatch):
    seen = {}

    def use_page(url):
        try:
            seen.update(fetch_state(url), url=url)
            seen["error"] = send_request(url + "api/set-task", {"task": "regress"}).content.decode()
            for row, label in zip(seen["rows"], ["cat", "a, b"], strict=False):
                post_label(url, row, label)
            send_request(url + "api/request-output", {})
            wait_until(lambda: fetch_state(url)["outputSummary"])
        finally:
            send_request(url + "api/stop", {})

    monkeypatch.setattr("webbrowser.open", use_page)
    result = run_cli(
        "annotate", "data.csv", "--classes=cat", '--classes= "a, b",', "--task=classify", "-o", "out.csv"
    )
    assert result.exit_code == 0, result.stderr
    assert [entry["name"] for entry in seen["classes"]] == ["cat", "a, b"]
    assert "--task classify has fixed" in seen["error"]
    assert result.stdout.startswith(f"Open {seen['url']}\n") and result.stdout.endswith("Wrote out.csv\n")


def test_interrupt_during_a_fit_names_the_next_command(run_cli, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    label_rows(open_session(), 10)
    monkeypatch.setattr("lisse.workflow.session.session.evaluate_labels", interrupt)
    result = run_cli("annotate", "data.csv", "--no-browser")
    assert result.exit_code == 0, result.stderr
    assert result.stdout.endswith(
        "data.annotations.csv. To use them all: lisse label data.csv --task classify\n"
    )


def test_port_in_use_fails_before_any_row_is_listed(run_cli):
    with open_listener(0) as listener:
        result = run_cli("annotate", "data.csv", "--port", str(listener.getsockname()[1]))
    assert (result.exit_code, Path("data.annotations.csv").exists()) == (1, False)
    assert "choose another with --port" in result.stderr


def test_kill_loses_no_confirmed_label():
    lisse.select_file("data.csv")
    command = [
        sys.executable,
        "-c",
        "from lisse.cli.main import app; app()",
        "annotate",
        "data.csv",
        "--no-browser",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().removeprefix("Open ").strip()
            rows = fetch_state(url)["rows"][:5]
            assert [post_label(url, row, "cat").status for row in rows] == [200] * 5
        finally:
            process.kill()
    assert read_saved_labels() == {row["number"]: "cat" for row in rows}
    label_rows(open_session(), 1)  # the killed process holds no lock
    assert len(read_saved_labels()) == 6


def test_other_commands_do_not_import_the_server():
    """With eager imports of lisse's own modules, as on Python 3.12."""
    script = (
        "import sys; sys.set_lazy_imports_filter(lambda importer, *_: not importer.startswith('lisse.cli')); "
        "import lisse.cli.main; "
        "print(sorted({'starlette', 'uvicorn', 'lisse.workflow.session.session'} & set(sys.modules)))"
    )
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output == "['lisse.workflow.session.session']\n"
