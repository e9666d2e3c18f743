import json
from urllib.parse import urlsplit

import pytest
from annotate.requesting import fetch_state, post_label, send_request
from workflow.annotating import make_frame
from workflow.sessions import label_rows, open_session, read_saved_labels, run_jobs, write_images

from lisse.annotate.server import open_listener
from lisse.errors import InputError


@pytest.fixture
def url(serve):
    return serve(open_session())


def test_listener_is_on_loopback_and_names_a_port_in_use():
    with open_listener(0) as listener:
        host, port = listener.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(InputError, match=f"cannot listen on port {port}"):
            open_listener(port)


def test_every_route_needs_the_token_of_this_run(url, serve):
    root, other_token = f"http://{urlsplit(url).netloc}/", urlsplit(serve(open_session())).path[1:]
    for prefix in (root, root + other_token, url[:-2] + "/", root + "%C3%A9/"):
        for route in ("", "main.js", "api/state", "api/image/0"):
            assert send_request(prefix + route).status == 403
        assert post_label(prefix, fetch_state(url)["rows"][0], "cat").status == 403
    assert read_saved_labels() == {}


def test_other_hosts_and_origins_are_refused(url):
    row, port = fetch_state(url)["rows"][0], urlsplit(url).port
    for host in (f"example.test:{port}", f"localhost.example.test:{port}"):
        assert send_request(url + "api/state", Host=host, Origin=None).status == 403
    for origin in ("http://example.test", f"http://127.0.0.1:{port + 1}", "null", None):
        assert post_label(url, row, "cat", Origin=origin).status == 403
    assert send_request(url + "api/state", Origin="http://example.test").status == 403
    assert read_saved_labels() == {}
    assert (
        post_label(url, row, "cat", Host=f"localhost:{port}", Origin=f"http://localhost:{port}").status == 200
    )
    assert read_saved_labels() == {row["number"]: "cat"}


def test_responses_forbid_other_sources_and_caching(url):
    for route in ("", "api/state", "missing"):
        headers = send_request(url + route).headers
        policy = headers["Content-Security-Policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert (headers["Cache-Control"], headers["Access-Control-Allow-Origin"]) == ("no-store", None)


def test_only_the_pages_files_and_listed_images_are_served(serve):
    url = serve(open_session(path=write_images(8)))
    for route in (
        "photos.annotations.csv",
        "photos/0.png",
        "../app.py",
        "..%2Fapp.py",
        "api/image/photos/0.png",
    ):
        assert send_request(url + route).status == 404
    assert send_request(url + "api/image/0?key=photos/0.png").status == 400
    response = send_request(url + "api/image/0?key=" + fetch_state(url)["rows"][0]["key"])
    assert (response.headers["Content-Type"], response.content[:2]) == ("image/jpeg", b"\xff\xd8")


def test_suggestion_for_an_audit_row_is_not_sent(serve):
    session = open_session()
    label_rows(session, 10)
    run_jobs(session)
    rows = fetch_state(serve(session))["rows"]
    assert {(row["isAudit"], "cat" in json.dumps(row)) for row in rows} == {(True, False), (False, True)}


def test_malformed_request_names_the_cause(url):
    for body, message in [
        (b"{", "not JSON"),
        (b"[]", "key (str)"),
        ({"key": "a", "values": "cat", "expected": ""}, "values (list)"),
        ({"key": "a", "values": [1], "expected": ""}, "only strings"),
        ({"key": "a", "values": ["cat"], "expected": ""}, "does not list this row"),
    ]:
        response = send_request(url + "api/save-label", body)
        assert response.status == 400 and message in json.loads(response.content)["error"]


def test_cell_with_half_an_emoji_is_sent(serve, tmp_path):
    lines = [json.dumps({"x": x, "note": "cut \ud83d"}) for x in make_frame()["x"]]
    (tmp_path / "data.jsonl").write_text("\n".join(lines))
    row = fetch_state(serve(open_session(path="data.jsonl")))["rows"][0]
    assert row["cells"][1]["text"].startswith("cut ")
