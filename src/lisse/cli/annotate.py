"""`lisse annotate`: label rows in a local page."""

__lazy_modules__ = ["lisse.workflow.session.options", "lisse.workflow.session.session", "webbrowser"]

import threading
import webbrowser
from contextlib import suppress
from typing import Annotated, Any

import typer

from lisse.cli.options import File, OutputPath, Overwrite, Seed
from lisse.cli.reading import add_reading_options
from lisse.cli.rerun import format_command
from lisse.cli.terminal import print_lines
from lisse.report.text import format_label_summary
from lisse.workflow.session.options import SessionOptions
from lisse.workflow.session.session import AnnotationSession


@add_reading_options
def annotate(
    file: File,
    *,
    port: Annotated[
        int,
        typer.Option(min=0, max=65535, metavar="N", show_default=False, help="By default, any free port."),
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the page's URL.")] = False,
    output: OutputPath = None,
    overwrite: Overwrite = False,
    reading: dict[str, Any],
    seed: Seed = 0,
) -> None:
    """Label rows of FILE in a local page, one key each, and let the model label the rest."""
    # Here, as the other commands must work on a Python without lazy imports that lacks the server.
    from lisse.annotate.server import open_listener, serve_session

    options: dict[str, Any] = {"output": output} | reading
    with open_listener(port) as listener:
        session_options = SessionOptions(file, overwrite=overwrite, seed=seed, **options)
        session = AnnotationSession(session_options, verbose=True)
        with suppress(KeyboardInterrupt), serve_session(session, listener) as url:
            print_lines(f"Open {url}", "Each label is saved at once. Ctrl+C stops the server.")
            if not no_browser:  # in a thread, as the call waits for some browsers to exit
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
            session.run()

    if summary := session.output_summary:
        print_lines("", *format_label_summary(summary), "", f"Wrote {summary.output}")
    state = session.get_state()
    if state.labeled_count and (summary is None or summary.labeled != state.labeled_count):
        if state.task == "regress":  # chosen in the page
            options.pop("classes", None)
        command = format_command(["label", str(file)], options | {"task": state.task, "seed": seed or None})
        print_lines("", f"The labels are in {session_options.annotations_path}. To use them all: {command}")
