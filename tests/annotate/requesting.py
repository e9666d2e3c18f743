"""HTTP requests to a server that a test has started."""

import json
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

from workflow.sessions import TIMEOUT_SECONDS


def send_request(url, body=None, **headers):
    """A POST if there is a `body`. The path is sent as it is. A header that is None is left out."""
    parts = urlsplit(url)
    headers = {"Origin": f"http://{parts.netloc}"} | headers
    with closing(HTTPConnection(parts.netloc, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request(
            "GET" if body is None else "POST",
            url.partition(parts.netloc)[2],
            json.dumps(body).encode() if isinstance(body, dict) else body,
            {name: value for name, value in headers.items() if value is not None},
        )
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, headers=response.headers, content=response.read())


def fetch_state(url):
    return json.loads(send_request(url + "api/state").content)["state"]


def post_label(url, row, label, **headers):
    return send_request(
        url + "api/save-label", {"key": row["key"], "values": [label], "expected": ""}, **headers
    )
