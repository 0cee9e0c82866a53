import html
import os
import shutil
import subprocess

import lxml.html
import pytest
from pypdf import PdfReader

from tests.helpers import GALLERY, PROBES, STRANGERS, make_gallery, need

HOSTILE = "<img src=x onerror=alert(1)>"
PEOPLE = {HOSTILE: "s5", "Zebedee": "s6", "Quentin": "s10", "$x^$\x1b": "s11"}
if os.name == "nt":  # A folder's name cannot hold brackets or control characters there.
    PEOPLE = dict(zip(("&amp;", "Zebedee", "Quentin", "$x^$"), PEOPLE.values(), strict=True))


@pytest.fixture
def report(plain, tmp_path):
    def write(*flags):
        gallery = make_gallery(tmp_path / "private-folder", PEOPLE, photos=7)
        options = ("--strangers", STRANGERS, "--train=3", "--method=lrc", *flags)
        plain("evaluate", gallery, *options, "--report", tmp_path / "r.html")
        return tmp_path / "r.html"

    return write


def test_a_browser_shows_the_report(report, tmp_path):
    need(shutil.which("chromium"), "Chromium")
    page = report("--method=auto", "--degrade=block:0,0.7")
    assert os.name == "nt" or page.stat().st_mode & 0o777 == 0o600
    quiet = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags = [*quiet.split(), "disable-component-update", "disable-sync", "dump-dom"]
    flags += [f"user-data-dir={tmp_path / 'profile'}"]
    flags += ["no-sandbox"] * (os.name == "posix" and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), page.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout

    assert dom.count("<svg") == 2 + 2 * (2 + 2)
    assert dom.count("<img") == dom.count('<img src="data:image/jpeg') > 0
    assert html.escape(next(iter(PEOPLE))) in dom and "<script" not in dom and "\x1b" not in dom


def test_no_faces_leaves_out_pictures_names_and_paths(report):
    page = report("--no-faces", "--degrade=block:0.7").read_text("utf-8")
    assert "<svg" in page
    assert not [
        word
        for word in ("<img", "base64", "Zebedee", "Quentin", "private-folder", ".png")
        if word in page
    ]


def test_figures_have_legends_and_replace_only_their_own_kind(plain, tmp_path):
    folder = tmp_path / "figures"
    folder.mkdir()
    (folder / "cmc-block-0.pdf").write_text("a user's own")
    flags = ("--method=lrc", "--method=lbp", "--degrade=block:0", "--figures", folder)
    plain("evaluate", GALLERY, PROBES, "--strangers", STRANGERS, *flags)
    assert (folder / "cmc-block-0.pdf").read_text() == "a user's own"
    (folder / "cmc-block-0.pdf").unlink()
    (folder / "cmc-block-0-2.pdf").unlink()
    plain("evaluate", GALLERY, PROBES, "--strangers", STRANGERS, *flags)

    def words(path):
        return set(PdfReader(path).pages[0].extract_text().split())

    found = {path.stem: words(path) for path in folder.iterdir()}
    scores = [found.pop(f"scores-block-0-{method}") for method in ("lrc", "lbp")]
    assert all({"strangers", "enrolled", "threshold"} <= each for each in scores)
    sweeps = {f"sweep-probes-block-{count}" for count in ("rank1", "named_right")}
    assert found.keys() == {"cmc-block-0", "tradeoff-block-0", *sweeps}
    assert all({"lrc", "lbp"} <= each for each in found.values())


def test_a_closed_experiment_opens_with_its_table_and_draws_only_cmc_curves(plain, tmp_path):
    for number, person in enumerate(("s5", "s6", "s10")):
        for light, photo in {"000": 1, "005": 2, "020": 3, "040": 4}.items():
            name = f"yaleB0{number}_P00A+{light}E+00.png"
            shutil.copyfile(GALLERY / person / f"{photo}.png", tmp_path / name)
    run = ("evaluate", tmp_path, "--protocol=yale-b", "--method=lrc", "--method=pca:dims=1")
    outputs = ("--report", tmp_path / "r.html", "--no-faces", "--figures", tmp_path / "figures")
    header, _, *rows = plain(*run, *outputs, "--format=markdown").stdout.splitlines()

    page = lxml.html.parse(tmp_path / "r.html")
    cells = [[cell.text.strip() for cell in row] for row in page.find(".//table").iter("tr")]
    assert cells == [line.strip("| ").split(" | ") for line in (header, *rows)]
    assert cells[0] == ["method", "subset2", "subset3"]
    assert len(page.findall(".//svg")) == 2
    assert sorted(os.listdir(tmp_path / "figures")) == ["cmc-subset2.pdf", "cmc-subset3.pdf"]
