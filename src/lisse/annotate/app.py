"""The routes: the page's files, the session's state and images, and one for each action."""

import json
from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp

from lisse.annotate.guard import Guard
from lisse.annotate.view import format_state
from lisse.errors import InputError
from lisse.selection.annotations.file import LabelConflictError
from lisse.workflow.session.session import AnnotationSession

# Not from `mimetypes`, which the Windows registry can make serve a script as text/plain.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def create_app(session: AnnotationSession, token: str) -> ASGIApp:
    assets = {file.name: file.read_bytes() for file in files("lisse.annotate").joinpath("static").iterdir()}
    # Each method, with the JSON type of each of its parameters.
    actions: dict[str, tuple[Callable[..., object], dict[str, type]]] = {
        "save-label": (session.save_label, {"key": str, "values": list, "expected": str}),
        "replace-label": (session.replace_label, {"key": str, "label": str, "expected": str}),
        "set-skipped": (session.set_skipped, {"key": str, "is_skipped": bool}),
        "clear-skipped": (session.clear_skipped, {}),
        "set-task": (session.set_task, {"task": str}),
        "request-output": (session.request_output, {}),
        "stop": (session.stop, {}),
    }

    def get_asset(request: Request) -> Response:
        if (name := request.path_params.get("name", "index.html")) not in assets:
            raise HTTPException(404)
        return Response(assets[name], media_type=_MEDIA_TYPES.get(PurePath(name).suffix))

    def get_state(_: Request) -> Response:
        return _create_json_response({"state": format_state(session.get_state())})

    def get_image(request: Request) -> Response:
        image = session.read_image(request.query_params.get("key", ""), request.path_params["cell_index"])
        return Response(image, media_type="image/jpeg")

    async def run_action(request: Request) -> Response:
        if (name := request.path_params["name"]) not in actions:
            raise HTTPException(404)
        method, types = actions[name]
        arguments = _parse_arguments(await request.body(), types)
        return await run_in_threadpool(
            lambda: _create_json_response(
                {"result": method(**arguments), "state": format_state(session.get_state())}
            )
        )

    routes = [
        Route("/", get_asset),
        Route("/{name}", get_asset),
        Route("/api/state", get_state),
        Route("/api/image/{cell_index:int}", get_image),
        Route("/api/{name}", run_action, methods=["POST"]),
    ]
    handlers = {InputError: _report_error, OSError: _report_error}
    return Guard(Starlette(routes=[Mount(f"/{token}", routes=routes)], exception_handlers=handlers), token)


def _parse_arguments(body: bytes, types: dict[str, type]) -> dict[str, Any]:
    try:
        arguments = json.loads(body)
    except ValueError as error:
        raise InputError(f"the request is not JSON: {error}") from error
    if not isinstance(arguments, dict) or {name: type(value) for name, value in arguments.items()} != types:
        expected = ", ".join(f"{name} ({kind.__name__})" for name, kind in types.items())
        raise InputError(f"the request must be an object with {expected or 'no key'}")
    if not all(isinstance(item, str) for name in types if types[name] is list for item in arguments[name]):
        raise InputError("a list in the request must hold only strings")
    return arguments


def _report_error(_: Request, error: Exception) -> Response:
    if isinstance(error, LabelConflictError):
        return _create_json_response({"error": str(error), "label": error.label}, 409)
    return _create_json_response({"error": str(error)}, 400 if isinstance(error, InputError) else 500)


def _create_json_response(content: object, status_code: int = 200) -> Response:
    """In ASCII, as a file name or a cell may hold a lone surrogate, which UTF-8 cannot encode."""
    return Response(json.dumps(content, allow_nan=False), status_code, media_type="application/json")
