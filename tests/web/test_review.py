"""`facerec review`, through its real server and a real browser."""

import os
import shutil
import socket
import time
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from facerec_cli import core
from tests.helpers import need
from tests.reviewing import Server, small_library

HOSTILE_NAME = "<img src=x onerror=alert(1)> #/%\"'"
expect.set_options(timeout=30_000)


def start(command, library, *options):
    arguments = library.photos, "-m", library.model, "--index", library.index
    return Server(command.start("review", *arguments, "--port", 0, *options))


@pytest.fixture
def library(with_weights, albums, tmp_path_factory):
    return small_library(albums, tmp_path_factory)


@pytest.fixture
def server(full, library):
    with start(full, library, "--no-open") as started:
        yield started.wait_for_scan()


@pytest.fixture(scope="module")
def browser():
    need(chromium := shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Yield a tab that fails its test on a script's error, or on anything that the CSP blocks."""
    context, faults = browser.new_context(), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
    yield context.new_page()
    context.close()
    assert not faults


def naming(person, faces):
    """Make the body of a request that gives these faces a person's name."""
    return {"answers": [{"person": person, "faces": faces}], "revision": 1}


def expect_done(page, text):
    expect(page.get_by_role("status")).to_contain_text(text)
    expect(page.locator("body[aria-busy]")).to_have_count(0)


def type_name(page, name):
    expect(page.locator("input:focus")).to_be_visible()
    page.keyboard.type(name)
    page.keyboard.press("Enter")
    expect_done(page, name)


def test_only_the_page_itself_is_answered(server, library):
    assert server.url.hostname == "127.0.0.1"
    face = server.get("unnamed")["groups"][0]["faces"][0]["id"]
    decision = naming("Ada", [face])
    for path in ("", "app.js", "api/status", f"faces/{face}", f"photos/{face}"):
        answer = server.request(path)
        assert answer.status == 200 and answer.headers["Cache-Control"] == "no-store"
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
        assert server.request(f"/{path}").status == 403
        assert server.request(f"/{'0' * 32}/{path}").status == 403
        assert server.request(path, Host=f"other.example:{server.url.port}").status == 403
        assert server.request(path, Sec_Fetch_Site="same-site").status == 403
    assert server.request("/api/name", decision).status == 403
    for origin in ("http://other.example", "null"):
        assert server.request("api/name", decision, Origin=origin).status == 403
    assert server.request("api/name", decision, Content_Type="text/plain").status == 415
    for path in ("../review.py", "..%2Freview.py", f"photos/{library.photos}/both.jpg"):
        assert server.request(path).status == 404
    assert server.request(f"faces/{10**30}").status == 404

    for bad in (
        ("Ada", "1"),
        ("Ada", [[1]]),
        ("Ada", []),
        (" ", [face]),
        (7, [face]),
        ("x" * 201, [face]),
    ):
        assert server.request("api/name", naming(*bad)).status == 400
    for answers in ([], [None], "Ada"):
        assert server.request("api/name", decision | {"answers": answers}).status == 400
    assert server.request("api/name", naming("Ada", [face, 10**6])).status == 404
    assert server.request("api/name", [decision]).status == 400
    assert server.request("api/person?name=%22x").status == 400
    assert not library.model.exists()


def test_a_kill_loses_no_decision(server, library):
    faces = [face["id"] for face in server.get("unnamed")["groups"][0]["faces"]]
    assert server.request("api/name", naming("Ada", faces)).status == 200
    server.process.kill()
    assert core.people(library.model) == {"Ada": 8}


@pytest.mark.skipif(os.name == "nt", reason="its stand-in browser is a shell script")
def test_the_browser_gets_an_address_that_works_once(full, library, tmp_path):
    (opener := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o755)
    (library.photos / "broken.jpg").write_bytes(b"")
    with start(type(full)(**full.environment, BROWSER=str(opener)), library) as server:
        assert server.wait_for_scan().get("status")["status"]["unreadable"]["count"] == 1
        while not (tmp_path / "opened").exists() or not (tmp_path / "opened").read_text():
            time.sleep(0.05)
        ticket = urlsplit((tmp_path / "opened").read_text().strip()).path
        assert ticket != server.url.path
        assert server.request(ticket).headers["Location"] == server.url.path
        assert server.request(ticket).status == 403
    assert "broken.jpg" in server.errors


def test_what_prevents_a_start_is_said_in_one_line(full, library, tmp_path):
    command = "review", "--no-open", "-m", library.model
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = full.refuses(*command, library.photos, "--port", taken.getsockname()[1])
    assert "in use" in line and "--port" in line
    assert "mount its disk" in full.refuses(*command, tmp_path / "unmounted")
    assert "no photos" in full.refuses(*command, tmp_path)
    photo = library.photos / "both.jpg"
    assert "not a facerec model" in full.refuses("review", "--no-open", photo, "-m", photo)


def test_naming_and_correcting_by_keyboard(server, page, library):
    page.goto(server.address)
    expect(page.locator("#progress")).to_contain_text("0% named")
    type_name(page, "Ada")

    for key in ("Escape", "ArrowRight", "Space"):
        page.keyboard.press(key)
    expect(page.locator(".group h2").first).to_have_text("6 faces, 1 left out")
    page.keyboard.press("Tab")
    type_name(page, HOSTILE_NAME)
    assert core.people(library.model) == {"Ada": 8, HOSTILE_NAME: 5}

    type_name(page, "Oops")
    page.keyboard.press("Control+z")
    expect_done(page, "Undone")
    page.keyboard.press("Escape")
    page.keyboard.press("3")
    expect(page.locator(".person bdi")).to_have_text(["Ada", HOSTILE_NAME])
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text(HOSTILE_NAME)
    for key in ("Tab", "Tab", "Tab", "Space", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect_done(page, "Rejected 1 face")
    expect(page.locator(".confirmed .face")).to_have_count(4)

    page.get_by_role("button", name="Rename or merge").click()
    page.keyboard.type("ada\n")
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(page.locator("h1")).to_have_text("Ada")
    expect_done(page, "Merged")
    page.get_by_role("button", name="Remove…").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.locator("h1")).to_have_text("Nobody has a name yet")


def test_the_photo_a_missed_face_and_a_missing_file(server, page, full, library):
    page.goto(server.address)
    type_name(page, "Ada")
    page.get_by_role("button", name="Show the photo both.jpg").first.click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(str(library.photos / "both.jpg"))
    expect(dialog).to_contain_text("2019")
    expect(dialog.get_by_label("Name of face 1")).to_have_value("Ada")
    dialog.get_by_role("button", name="Mark a missed face").click()
    stage = page.locator(".stage").bounding_box()
    page.mouse.move(stage["x"] + 0.75 * stage["width"], stage["y"] + 0.2 * stage["height"])
    page.mouse.down()
    page.mouse.move(stage["x"] + 0.9 * stage["width"], stage["y"] + 0.7 * stage["height"])
    page.mouse.up()
    type_name(page, "Gran")
    records = full.records("identify", library.photos / "both.jpg", "-m", library.model)
    (box,) = [record["box"] for record in records if record["person"] == "Gran"]
    assert box == pytest.approx([600, 60, 120, 150], abs=2)

    page.keyboard.press("Escape")
    (library.photos / "ben0.jpg").unlink()
    page.get_by_role("button", name="Show the photo ben0.jpg").click()
    expect(page.locator(".missing")).to_contain_text("ben0.jpg is missing")


def test_a_second_tab_and_a_stopped_server_lose_nothing(server, page, library):
    other = page.context.new_page()
    for tab in (page, other):
        tab.goto(server.address)
    other.get_by_label("Who is this?").nth(1).fill("Ben")
    type_name(page, "Ada")
    expect(other.locator("#stale")).to_be_visible()
    other.keyboard.press("Enter")
    expect(other.locator("#problem")).to_contain_text("another tab")
    expect(other.get_by_label("Who is this?").first).to_have_value("Ben")
    expect(other.locator("body[aria-busy]")).to_have_count(0)
    other.get_by_label("Who is this?").first.press("Enter")
    expect_done(other, "Ben")
    assert core.people(library.model) == {"Ada": 8, "Ben": 6}
    server.process.terminate()
    expect(page.locator("#problem")).to_contain_text("has stopped")


def test_a_question_is_answered_by_picking_the_wrong_faces(page, full, library, shared):
    shutil.rmtree(library.photos)
    library.photos.mkdir()
    ageing = max(sorted((shared / "data/fgnet").iterdir()), key=lambda x: len(list(x.iterdir())))
    for photo in ageing.iterdir():
        Image.open(photo).save(library.photos / f"{photo.stem}.jpg")
    full("label", max(library.photos.iterdir()), "--as", "Ada", "-m", library.model)
    with start(full, library, "--no-open") as server:
        page.goto(f"{server.address}#questions")
        expect(page.locator(".question h2")).to_contain_text("Ada?")
        first, *rest = server.get("questions")["questions"][0]["faces"]
        page.keyboard.press("Space")
        page.keyboard.press("Enter")
        expect_done(page, "Ada")
    assert core.people(library.model) == {"Ada": 1 + len(rest)}
    assert full.names(library.model, library.photos / first["file"]) == [None]
