"""`evaluate --plugin` runs a user's own recipe beside the built-in methods."""

import re

import pytest
from pypdf import PdfReader

from tests.helpers import GALLERY, PROBES, ROOT, make_gallery

MANUAL = (ROOT / "docs/evaluation.md").read_text("utf-8")
(EXAMPLE,) = re.findall("```python\n(.*?)```", MANUAL, re.S)
CLASSIFIER = """from facerec_cli import core
class Mine(core.Classifier):
    def fit(self, by_person): return {{}}
    def score(self, state, x): return {}
mine = core.Recipe("mine", core.parse("lrc").features, Mine())
"""


def test_the_manuals_plugin_joins_the_records_the_report_and_the_figures(plain, tmp_path):
    (tmp_path / "mine.py").write_text(f"{EXAMPLE}\nimport neighbour\nprint('loaded')\n")
    (tmp_path / "neighbour.py").touch()
    flags = ("--method=lrc", f"--plugin={tmp_path}/mine.py:edges", "--closed-set")
    outputs = ("--report", tmp_path / "r.html", "--figures", tmp_path / "figures")
    lrc, edges = plain.records("evaluate", GALLERY, PROBES, *flags, *outputs)

    assert (lrc["method"], edges["method"]) == ("lrc", "edges") and edges["rank1"] > 20
    assert "</span>edges" in (tmp_path / "r.html").read_text("utf-8")
    (figure,) = (tmp_path / "figures").iterdir()
    assert "edges" in PdfReader(figure).pages[0].extract_text()


@pytest.mark.parametrize(
    ("code", "plugin", "cause"),
    [
        (EXAMPLE, "mine.py", "write --plugin as FILE.py:NAME"),
        (EXAMPLE, "absent.py:edges", "absent.py: no such file"),
        (EXAMPLE, "mine.py:Edges", "no Recipe called Edges; it has edges"),
        (EXAMPLE.replace('"edges"', '"lrc"'), "mine.py:edges", "another method is called 'lrc'"),
        ("\nif:", "mine.py:x", "mine.py, line 2: SyntaxError"),
        ("\0", "mine.py:x", "mine.py: SyntaxError"),
        ("import sys\nsys.exit(0)", "mine.py:x", "mine.py, line 2: SystemExit"),
        (CLASSIFIER.format("state['axes']"), "mine.py:mine", "mine.py, line 4: KeyError"),
        (CLASSIFIER.format("x[:, 0]"), "mine.py:mine", "must return probes x people"),
        (CLASSIFIER.format("x[:, 0, :4] * float('nan')"), "mine.py:mine", "NaN"),
    ],
    ids=range(10),
)
def test_a_faulty_plugin_gets_one_line(plain, tmp_path, code, plugin, cause):
    (tmp_path / "mine.py").write_text(code)
    run = ("evaluate", make_gallery(tmp_path / "g"), PROBES, "--method=lrc", "--plugin", plugin)
    assert cause in plain.refuses(*run, cwd=tmp_path)
