"""docs/library.md runs, from its first command to its last."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.cli.test_docs import examples
from tests.helpers import FACEREC, exiftool, mwg, scene
from tests.reviewing import Server


@pytest.mark.skipif(os.name == "nt", reason="the page's commands are for a POSIX shell")
def test_from_unlabelled_photos_to_sidecars(full, albums, tmp_path):
    ada, bob, cousin, tagged, *_ = albums.values()
    pictures = tmp_path / "Pictures"
    pictures.mkdir()
    for name, photos in (("ada", ada[:4]), ("bob", bob[:3]), ("cousin", cousin[:2])):
        for number, photo in enumerate(photos):
            shutil.copyfile(photo, pictures / f"{name}{number}.jpg")
    scene((500, 250), (ada[5], 0, 0, 250), (bob[5], 250, 0, 250)).save(pictures / "both.jpg")
    exiftool("-DateTimeOriginal=2019:07:14 12:00:00", pictures / "ada1.jpg")
    shutil.copyfile(tagged[0], pictures / "tagged.jpg")
    exiftool(mwg(("Zoë", 0.5, 0.5, 0.45, 0.55)), pictures / "tagged.jpg")

    steps = examples("library.md", "sh")
    exports, review = steps.pop("Name the people").splitlines()
    env = full.env(PATH=os.pathsep.join([str(Path(FACEREC).parent), os.environ["PATH"]]))
    shell = ["bash", "-ec", f"{exports}\nexec {review}"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with Server(
        subprocess.Popen(shell, cwd=tmp_path, env=env | {"BROWSER": "true"}, **pipes)
    ) as page:
        for name in ("Ada", "Bob"):
            screen = page.wait_for_scan().get("unnamed")
            answer = {
                "person": name,
                "faces": [face["id"] for face in screen["groups"][0]["faces"]],
            }
            page.request(
                "api/name", {"answers": [answer], "revision": screen["status"]["revision"]}
            )

    for heading, before in (
        ("Fix a wrong name", f"cp {ada[6]} Pictures/party.jpg"),
        ("Forget photos that are gone", "rm Pictures/ada0.jpg"),
    ):
        steps[heading] = f"{before}\n{steps[heading]}"
    script = "\n".join(
        [exports, *(f"echo '## {title}'\n{lines}" for title, lines in steps.items())]
    )
    output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
    said = dict(part.split("\n", 1) for part in output.split("## ")[1:])

    people = full.people(tmp_path / "family.facerec")
    assert people == {"Ada": 5, "Bob": 4, "Cleo": 2, "Eva": 1, "Zoë": 1}
    alone = {name: [f"{name}{n}" for n in range(count)] for name, count in (("ada", 4), ("bob", 3))}
    found = [Path(line).stem for line in said["Find photos"].splitlines()]
    assert found == ["both", *alone["ada"], *alone["bob"], "both", *alone["ada"], "ada1"]
    assert "Ada" in said["Fix a wrong name"]
    assert "1 more forgotten" in said["Forget photos that are gone"]
    written = json.loads(exiftool("-json", "-RegionName", "-ext", "xmp", pictures))
    names = {Path(each["SourceFile"]).name[:3]: each["RegionName"] for each in written}
    assert sorted(names.pop("bot")) == ["Ada", "Bob"]
    assert names == {"ada": "Ada", "bob": "Bob", "par": "Eva"}
