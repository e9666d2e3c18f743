"""The page in Chromium, against the real server."""

import errno
import os
import re
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from tiny_encoders import make_sentences
from workflow.annotating import get_class, make_frame, read_cells
from workflow.frame_files import write_frame
from workflow.sessions import (
    TIMEOUT_SECONDS,
    label_rows,
    open_session,
    read_saved_labels,
    run_jobs,
    wait_until,
    write_images,
)

from lisse.selection.annotations.file import set_label

SET_LABEL = "lisse.workflow.session.session.set_label"
CLASSES = ["cat", "dog"]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("LISSE_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        reason = "needs Chromium: install it, or set LISSE_CHROMIUM to its executable"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_page(browser, servers):
    """Fails the test on a script error, a violation of the CSP or a request to another server."""
    problems, context = [], browser.new_context()
    context.set_default_timeout(1000 * TIMEOUT_SECONDS)

    def open_page(url):
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda message: "Content Security" in message.text and problems.append(message.text)
        )
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto(url)
        get_row_number(page)
        return page

    yield open_page
    context.close()
    assert problems == []


def get_row_number(page):
    expect(page.locator("#row")).to_have_attribute("data-number", re.compile(r"\d"))
    return int(page.locator("#row").get_attribute("data-number"))


def press_keys(page, *keys):
    """Returns the number of the row that showed before."""
    row_number = get_row_number(page)
    for key in keys:
        page.keyboard.press(key)
    return row_number


def wait_until_saved(page):
    expect(page.locator("#save-status")).to_contain_text("Saved in")


def test_from_no_labels_to_the_labeled_file(serve, open_page):
    page = open_page(serve(open_session()))
    expected = {press_keys(page, *"cat", "Enter"): "cat", press_keys(page, *"dog", "Enter"): "dog"}
    for _ in range(55):  # more than the first selection
        label = get_class(get_row_number(page) - 2)
        expected[press_keys(page, str(CLASSES.index(label) + 1))] = label
    wait_until_saved(page)
    assert len(expected) == 57 and read_saved_labels() == expected
    expect(page.locator("#estimate")).to_contain_text("81.2%")

    page.get_by_role("button", name="Write labeled file").click()
    expect(page.locator("#result")).to_contain_text("57 labels and 143 predictions")
    predicted = read_cells("data.labeled.csv")["label_predicted"]
    assert {row_number: predicted[row_number - 2] for row_number in expected} == expected
    page.get_by_role("button", name="Quit").click()
    expect(page.locator("body")).to_contain_text("The server has stopped")


def test_undo_and_skip_survive_a_reload(serve, open_page):
    page = open_page(serve(open_session(classes=CLASSES)))
    skipped = press_keys(page, "ArrowRight")
    labeled, undone = press_keys(page, "1"), press_keys(page, "2")
    wait_until_saved(page)
    expect(page.locator("#progress")).to_contain_text("1 skipped audit row will count against the estimate")
    next_row_number = get_row_number(page)
    page.reload()
    assert press_keys(page, "ArrowLeft") == next_row_number
    wait_until_saved(page)
    assert (get_row_number(page), read_saved_labels()) == (undone, {labeled: "cat"})
    press_keys(page, "Control+z", "ArrowLeft")
    wait_until_saved(page)
    assert (get_row_number(page), read_saved_labels()) == (skipped, {})
    expect(page.locator("#progress")).not_to_contain_text("skipped")


def test_label_is_confirmed_only_once_it_is_on_disk(serve, open_page, monkeypatch):
    page, may_write = open_page(serve(open_session(classes=CLASSES))), threading.Event()
    monkeypatch.setattr(SET_LABEL, lambda *a, **k: may_write.wait(TIMEOUT_SECONDS) and set_label(*a, **k))
    try:
        first, second = press_keys(page, "1"), press_keys(page, "2")
        assert press_keys(page, "1", "ArrowLeft") == get_row_number(page)
        expect(page.locator("#recent .saving")).to_have_count(2)
        assert (page.locator("#save-status").inner_text(), read_saved_labels()) == ("Saving…", {})
    finally:
        may_write.set()
    wait_until_saved(page)
    expect(page.locator("#recent .saved")).to_have_count(2)
    assert read_saved_labels() == {first: "cat", second: "dog"}


def test_failed_write_and_stopped_server_are_shown(serve, servers, open_page, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    page = open_page(serve(open_session(classes=CLASSES)))
    monkeypatch.setattr(SET_LABEL, raise_disk_full)
    row_number = press_keys(page, "2")
    expect(page.locator("#alerts")).to_contain_text(
        re.compile(f"Not saved, line {row_number} .dog.*No space")
    )
    monkeypatch.setattr(SET_LABEL, set_label)
    assert press_keys(page, "2") == row_number
    wait_until_saved(page)
    assert read_saved_labels() == {row_number: "dog"}
    servers.close()
    expect(page.locator("#alerts")).to_contain_text("The server does not answer")
    expect(page.get_by_role("button", name="cat")).to_be_disabled()


def test_row_that_is_no_longer_listed_can_be_skipped(serve, open_page):
    page = open_page(serve(session := open_session(classes=CLASSES)))
    key, listed = session.get_state().rows[0].key, read_cells()
    row_number = get_row_number(page)
    Path(write_frame(make_frame(200).drop(index=row_number - 2), "new.csv")).replace("data.csv")
    wait_until(lambda: session.get_state().rows[0].key != key)
    press_keys(page, "1")
    expect(page.locator("#alerts")).to_contain_text("does not list this row")
    assert press_keys(page, "ArrowRight") == row_number
    wait_until_saved(page)
    assert read_cells().equals(listed)


def test_second_tab_does_not_replace_a_label_unseen(serve, open_page):
    url = serve(open_session(classes=CLASSES))
    first_tab, second_tab = open_page(url), open_page(url)
    row_number = press_keys(first_tab, "1")
    wait_until_saved(first_tab)
    assert press_keys(second_tab, "2") == row_number
    expect(second_tab.locator("#alerts")).to_contain_text("labeled 'cat' in the meantime")
    assert read_saved_labels() == {row_number: "cat"}
    assert press_keys(second_tab, "2") == row_number
    wait_until_saved(second_tab)
    assert read_saved_labels() == {row_number: "dog"}


def test_enter_accepts_a_suggestion_and_a_suspect_can_be_corrected(serve, open_page):
    session = open_session()
    label_rows(session, 20, lambda x: "dog" if x == "2.5" else get_class(x))
    run_jobs(session)
    page = open_page(serve(session))
    expect(page.locator("#hint")).to_contain_text("no suggestion on audit rows")
    expect(page.locator(".suggested")).to_have_count(0)
    assert press_keys(page, "Enter") == press_keys(page, "1")
    expect(page.locator("#hint")).to_contain_text("Suggestion: cat · 75% confidence")
    row_number = press_keys(page, "Enter")
    page.locator("#suspects button").click()
    assert press_keys(page, "2" if page.locator(".choice bdi").first.inner_text() == "dog" else "1") == 4
    wait_until_saved(page)
    assert (read_saved_labels()[row_number], read_saved_labels()[4]) == ("cat", "cat")
    press_keys(page, "ArrowLeft")
    wait_until_saved(page)
    assert read_saved_labels()[4] == "dog"


def test_digit_classes_get_their_own_keys_and_a_held_key_labels_once(serve, open_page):
    page = open_page(serve(open_session(classes=["7", "0", "other"])))
    row_number = get_row_number(page)
    for _ in range(3):
        page.keyboard.down("7")
    page.keyboard.up("7")
    expected = {row_number: "7", press_keys(page, "0"): "0", press_keys(page, "1"): "other"}
    wait_until_saved(page)
    assert read_saved_labels() == expected


def test_tags(serve, open_page):
    page = open_page(serve(open_session(classes=["red", "big", "old"], task="multilabel")))
    expected = {
        press_keys(page, "3", "2", "1", "2", "Enter"): "red; old",
        press_keys(page, "-"): "none",
        press_keys(page, "2", "/", *"new", "Enter", "Enter"): "big; new",
        press_keys(page, "4", "Enter"): "new",
    }
    wait_until_saved(page)
    assert read_saved_labels() == expected


def test_invalid_number_is_kept_for_correction(serve, open_page):
    page = open_page(serve(open_session()))
    page.get_by_label("Kind of label").select_option("regress")
    expect(page.get_by_placeholder("Type a number")).to_be_focused()
    first, second = press_keys(page, *"12.5", "Enter"), press_keys(page, *"3..1", "Enter")
    expect(page.locator("#alerts")).to_contain_text("'3..1' is not a number")
    expect(page.locator("#text")).to_have_value("3..1")
    assert press_keys(page, "End", "ArrowLeft", "Backspace", "Enter") == second
    wait_until_saved(page)
    assert read_saved_labels() == {first: "12.5", second: "3.1"}


def test_cells_and_names_are_shown_as_text(serve, open_page):
    markup = "<img src=x onerror=alert(1)><b>bold</b>"
    frame = make_frame().assign(site=markup, **{"<i>review</i>": [markup + s for s in make_sentences(60)]})
    page = open_page(serve(open_session(frame, [markup])))
    press_keys(page, "1")
    for selector in (".text dd", ".values", "#choices", "#recent"):
        expect(page.locator(selector)).to_contain_text(markup)
    expect(page.locator(".text dt")).to_have_text("<i>review</i>")
    expect(page.locator(":is(main, aside) :is(img, b, i)")).to_have_count(0)


def test_images(serve, open_page):
    session = open_session(path=write_images(8), classes=CLASSES)
    Path("photos", session.get_state().rows[1].cells[0].text).write_text("damaged")
    page = open_page(serve(session))
    expect(page.locator("#cells img")).to_have_js_property("naturalWidth", 768)
    row_number = press_keys(page, "2")
    expect(page.get_by_alt_text("This image cannot be read.")).to_be_visible()
    wait_until_saved(page)
    assert read_saved_labels("photos.annotations.csv") == {row_number: "dog"}
