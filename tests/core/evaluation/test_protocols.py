import pytest

from tests.helpers import SAMPLE

ROWS = [
    "path,person,set,split",
    *(f"gallery/{p}/{n}.png,{p},gallery,{n}" for p in ("s5", "s6", "s10") for n in (1, 2)),
    "probes/s5/8.png,s5,easy,",
    "probes/s6/8.png,s6,easy,",
    "probes/s6/9.png,s6,hard,2",
    "strangers/s40/1.png,,strangers,",
]
CLEAN = "\n".join(ROWS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + "\r\n".join(ROWS) + "\r\n,,,\r\n",
        "My experiment;;;\n\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("path\tperson", "Path\t PERSON "),
        "\n".join(",".join(f'"{cell}"' for cell in row.split(",")[::-1]) for row in ROWS),
        CLEAN.replace("/", "\\"),
    ],
)
def test_a_protocol_as_spreadsheets_save_it(plain, tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    records = plain.records("evaluate", SAMPLE, "--protocol", tmp_path / "p.csv", "--method=lrc")
    found = [(r["probes"], r["total"], r["splits"], r["strangers"]) for r in records]
    assert found == [("easy", 4, 2, 2), ("hard", 1, 1, 1)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (b"file,name\na,b", "no header row"),
        (b"path,person,set\na.png,,easy", "line 2: the person is empty"),
        (b"path,person,set\na.png,A,easy", "needs rows whose set is 'gallery'"),
    ],
)
def test_a_bad_protocol(plain, tmp_path, content, cause):
    (tmp_path / "p.csv").write_bytes(content)
    assert cause in plain.refuses("evaluate", SAMPLE, "--protocol", tmp_path / "p.csv")
