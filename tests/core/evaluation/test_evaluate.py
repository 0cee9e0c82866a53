import csv
import shutil
import statistics
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from facerec_cli import core
from facerec_cli.core.evaluation.experiment import Probe
from facerec_cli.core.inputs.images import Picture
from facerec_cli.core.vision.embedder import Convention, sface
from facerec_cli.core.vision.extractor import FaceExtractor
from tests.helpers import GALLERY, PROBES, SAMPLE, STRANGERS, make_gallery

COUNTS = ("total", "rank1", "named_right", "named_wrong", "no_face", "errors", "strangers")


def counts(record):
    return tuple(record[name] for name in (*COUNTS, "strangers_named"))


@pytest.mark.parametrize(
    ("command", "method"), [("plain", "auto"), ("plain", "lrc"), ("full", "auto")]
)
def test_the_counts_are_those_of_enroll_and_identify(request, tmp_path, command, method):
    run, people = request.getfixturevalue(command), ["s5", "s6", "s10", "s11", "s12"]
    gallery, probes = (
        make_gallery(tmp_path / "g", people, 2),
        shutil.copytree(PROBES, tmp_path / "p"),
    )
    (probes / "s5/empty.jpg").touch()
    Image.new("L", (700, 500)).save(probes / "s5/wall.png")
    shutil.copy(GALLERY / "s6/3.png", probes / "s5/misfiled.png")
    options = ("--method", method, "--fpir", 0.2)

    run("enroll", gallery, "-m", tmp_path / "m")
    found = run.records(
        "identify", probes, STRANGERS, "-m", tmp_path / "m", "--faces=main", *options, status=1
    )
    known = [(r, who) for r in found if (who := r["image"].split("/")[-2]) in people]
    strangers = [r for r in found if r["image"].split("/")[-2] not in people]
    (record,) = run.records(
        "evaluate", gallery, probes, "--strangers", STRANGERS, *options, status=1
    )
    assert counts(record) == (
        18,
        sum(bool(r["candidates"]) and r["candidates"][0]["person"] == who for r, who in known),
        sum(r["person"] == who for r, who in known),
        sum(r["person"] not in (None, who) for r, who in known),
        1,
        1,
        45,
        sum(r["person"] is not None for r in strangers),
    )


def test_strangers_among_the_probes_and_leaks_are_said(plain, tmp_path):
    notes = plain("evaluate", make_gallery(tmp_path / "g"), GALLERY).stderr
    assert "6 people not enrolled, so counted as strangers" in notes
    assert "12 probes also in the gallery" in notes


def test_videos_and_loose_probes_with_no_name_are_counted_and_said(plain, tmp_path):
    probes = shutil.copytree(PROBES, tmp_path / "p")
    for name in ("IMG_0001.png", "IMG_0002.png"):
        shutil.copyfile(PROBES / "s5/8.png", probes / name)
    others = shutil.copytree(STRANGERS / "s40", tmp_path / "s")
    for video in (probes / "s5/a.mov", probes / "b.mp4", others / "c.mov"):
        video.touch()
    done = plain("evaluate", GALLERY, probes, "--strangers", others, "--method=lrc", "--format=csv")
    assert "3 videos left out" in done.stderr
    (record,) = csv.DictReader(done.stdout.splitlines())
    assert (record["total"], record["unlabelled"]) == ("30", "2")
    assert "2 loose images left out" in done.stderr and "IMG_0001.png" in done.stderr


def test_cross_validation_uses_each_photo_both_ways(plain):
    (record,) = plain.records("evaluate", GALLERY)
    assert (record["total"], record["strangers"], record["splits"]) == (70, 70, 5)
    assert record["rank1"] >= 65 and record["strangers_named"] <= 2


def test_random_splits_are_seeded_shared_and_exported(plain, tmp_path):
    def run(seed):
        methods = ("--method=lrc", "--method=rr:lambda=0", "--scores", tmp_path / "s.csv")
        return plain.records(
            "evaluate", GALLERY, "--train=1", "--repeats=3", "--seed", seed, *methods
        )

    other, again, (lrc, rr) = run(2), run(1), run(1)
    assert counts(lrc) == counts(rr) == counts(again[0]) != counts(other[0])
    assert lrc["spec"] == "pixels+lrc:size=30x25,norm=unit,penalty=0.0,rank=16" and lrc["version"]

    rows = [r for r in csv.DictReader((tmp_path / "s.csv").open()) if r["method"] == "lrc"]
    assert len(rows) == 3 * 60 * 10
    best = [max(rows[n : n + 10], key=lambda row: float(row["score"])) for n in range(0, 1800, 10)]
    shares = [
        statistics.mean(r["person"] == r["truth"] for r in best if r["split"] == s) for s in "123"
    ]
    assert (lrc["rank1_mean"], lrc["rank1_std"]) == pytest.approx(
        (statistics.mean(shares), statistics.stdev(shares)), abs=1e-5
    )


def test_every_degradation_is_repeatable_and_hurts(plain, small_gallery):
    kinds = ["block:0,0.8", "noise:0.97", "scarf:0.7", "sunglasses:0.6", "dark:1", "blur:30"]
    flags = [f"--degrade={kind}" for kind in [*kinds, "resolution:4x4"]]
    first, second = (
        plain.records("evaluate", small_gallery, PROBES, "--method=lrc", *flags) for _ in "12"
    )
    assert list(map(counts, first)) == list(map(counts, second))
    assert counts(first[0]) == counts(
        plain.records("evaluate", small_gallery, PROBES, "--method=lrc")[0]
    )
    assert [r["degrade"] for r in first[:3]] == ["block:0", "block:0.8", "noise:0.97"]
    assert all(record["rank1"] < first[0]["rank1"] for record in first[1:])


def test_the_gate_and_the_table(plain, small_gallery):
    table = plain(
        "evaluate",
        small_gallery,
        "probes",
        "--method=all",
        "--format=table",
        "--min-rank1=0.5",
        cwd=SAMPLE,
    )
    assert max(map(len, table.stdout.splitlines())) <= 80 and "most confused" in table.stdout
    plain("evaluate", small_gallery, PROBES, "--degrade=block:0.9", "--min-rank1=0.99", status=3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--degrade=fog:1"], "use block, noise"),
        (["--degrade=block:50"], "a share from 0 to 1"),
        (["--train=7"], "leaves no probe"),
        (["--repeats=2"], "add --train"),
        (["--protocol=yale-b"], "no files named like"),
        (["--protocol=pie"], "feret-pose, feret, fei or a CSV"),
        (["--protocol=feret"], "no files named like 00001_930831_fa.ppm"),
        (["--min-rank1=99"], "such as 0.99"),
        (["--report", SAMPLE.parent / "Makefile"], "holds something else"),
        (["--report=fig.pdf"], "--report writes HTML"),
        (["--scores=s.json"], "--scores writes CSV"),
        (["--report=out", "--scores=./out"], "--report and --scores both write there"),
        (["--figures=out", "--scores=out"], "--scores and --figures both write there"),
        (["absent"], "no such file"),
    ],
)
def test_bad_usage(plain, tmp_path, arguments, cause):
    assert cause in plain.refuses("evaluate", GALLERY, *arguments, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_scores_are_not_written_over_the_records(plain, tmp_path):
    with (tmp_path / "s.csv").open("w") as records:
        process = plain.start("evaluate", GALLERY, "--scores", tmp_path / "s.csv", stdout=records)
        assert b"and standard output both write" in process.communicate()[1]
    assert process.returncode == 2


def test_a_closed_protocol_is_one_table_of_rank_1(plain, tmp_path):
    rows = [f"{path},{path.parent.name},gallery" for path in sorted(GALLERY.glob("*/1.png"))]
    sets = {"8": "50% & <b>_x|y", "9": "nine", "10": "ten"}
    rows += [
        f"{p},{p.parent.name},{sets[p.stem]}" for p in sorted(PROBES.glob("*/*"), reverse=True)
    ]
    (tmp_path / "p.csv").write_text("\n".join(["path,person,set", *rows]))
    run = ("evaluate", SAMPLE, "--protocol", tmp_path / "p.csv", "--method=lrc", "--method=lbp")
    records = plain.records(*run)
    lrc, lbp = ([f"{10 * r['rank1']:.1f}" for r in part] for part in (records[:3], records[3:]))

    table = plain(*run, "--format=table", "--report", tmp_path / "r.html").stdout
    assert [line.split() for line in table.splitlines()[1:3]] == [["lrc", *lrc], ["lbp", *lbp]]
    assert "named" not in table and "<th>named" not in (tmp_path / "r.html").read_text()
    assert plain(*run, "--format=markdown").stdout.splitlines() == [
        r"| method | nine | 50% \& \<b\>\_x\|y | ten |",
        "| --- | ---: | ---: | ---: |",
        f"| lrc | {' | '.join(lrc)} |",
        f"| lbp | {' | '.join(lbp)} |",
    ]
    assert plain(*run, "--format=latex").stdout.splitlines() == [
        r"\begin{tabular}{lrrr}",
        r"\hline",
        r"method & nine & 50\% \& \textless{}b\textgreater{}\_x\textbar{}y & ten \\",
        r"\hline",
        rf"lrc & {' & '.join(lrc)} \\",
        rf"lbp & {' & '.join(lbp)} \\",
        r"\hline",
        r"\end{tabular}",
    ]


def test_an_open_sweep_shows_every_measure_within_the_terminal(plain, small_gallery):
    flags = ("--strangers", STRANGERS / "s40", "--degrade=block:0,0.1,0.2,0.3,0.4,0.5")
    table = plain(
        "evaluate",
        small_gallery,
        PROBES,
        *flags,
        "--method=lrc",
        "--format=table",
        env={"COLUMNS": "72"},
    ).stdout
    assert max(map(len, table.splitlines())) <= 72
    assert table.count("block:") == 6 and table.count("strangers named") == 2


def test_a_split_scores_the_same_alone_as_among_others(full, albums, tmp_path):
    def scores(*splits):
        rows = [
            f"{path},{name},{'gallery' if n % 2 == split else 'probes'},{split}"
            for split in splits
            for name, photos in list(albums.items())[:3]
            for n, path in enumerate(photos[:4])
        ]
        (tmp_path / "p.csv").write_text("\n".join(["path,person,set,split", *rows]))
        full("evaluate", tmp_path, "--protocol", tmp_path / "p.csv", "--scores", tmp_path / "s.csv")
        return [r for r in csv.DictReader((tmp_path / "s.csv").open()) if r["split"] == "1"]

    alone = scores(1)
    assert len(alone) == 18 and scores(0, 1) == alone


def test_one_degradation_needs_no_list(tmp_path):
    evaluation = core.evaluate(make_gallery(tmp_path), PROBES, "lrc", degrade="blur:0,2")
    assert [str(result.degradation) for result in evaluation.results] == ["blur:0", "blur:2"]


def test_a_remembered_probe_follows_a_change_of_convention(with_weights, subject):
    picture = Picture(subject[1].read_bytes())
    probe = Probe(picture, b"", 0.0)
    for embedder in (sface(), replace(sface(), convention=Convention("bgr", "0..255"))):
        extractor = replace(FaceExtractor.named("auto", embedder), main_only=True)
        (expected,) = extractor.extract(picture)
        assert np.allclose(probe.main_face(extractor)[0].embedding, expected.embedding, atol=1e-4)
