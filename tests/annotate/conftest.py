from contextlib import ExitStack

import pytest
from workflow.sessions import run_in_background, use_first_rows_as_queries
from workflow.stubs import use_stub_estimator

from lisse.annotate.server import open_listener, serve_session


@pytest.fixture(autouse=True)
def _isolate_directory_and_estimator(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    use_stub_estimator(monkeypatch, is_alternating=False)
    use_first_rows_as_queries(monkeypatch)


@pytest.fixture
def servers(_isolate_directory_and_estimator):
    """Closing it stops what `serve` has started."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(servers):
    """Serves a session and runs its jobs. Returns the page's URL."""

    def serve(session):
        servers.enter_context(run_in_background(session))
        return servers.enter_context(serve_session(session, servers.enter_context(open_listener(0))))

    return serve
