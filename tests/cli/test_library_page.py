"""docs/library.md runs, from its first command to its last."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.cli.test_docs import examples
from tests.helpers import FACEREC, exiftool, mwg, scene


def test_from_unlabelled_photos_to_sidecars(full, albums, tmp_path):
    ada, bob, cousin, tagged, *_ = albums.values()
    pictures = tmp_path / "Pictures"
    pictures.mkdir()
    for name, photos in (("ada", ada[:4]), ("bob", bob[:3]), ("cousin", cousin[:2])):
        for number, photo in enumerate(photos):
            shutil.copyfile(photo, pictures / f"{name}{number}.jpg")
    scene((500, 250), (ada[5], 0, 0, 250), (bob[5], 250, 0, 250)).save(pictures / "both.jpg")
    shutil.copyfile(tagged[0], pictures / "tagged.jpg")
    exiftool(mwg(("Zoë", 0.5, 0.5, 0.45, 0.55)), pictures / "tagged.jpg")

    steps = examples("library.md", "sh")
    arrivals = f"cp {cousin[2]} {cousin[3]} Pictures/\n"
    steps["See who is still missing"] = arrivals + steps["See who is still missing"]
    steps["Forget photos that are gone"] = (
        "rm Pictures/ada0.jpg\n" + steps["Forget photos that are gone"]
    )
    script = "\n".join(f"echo '## {heading}'\n{commands}" for heading, commands in steps.items())
    env = full.env(PATH=os.pathsep.join([str(Path(FACEREC).parent), os.environ["PATH"]]))
    output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
    said = dict(part.split("\n", 1) for part in output.split("## ")[1:])

    assert full.people(tmp_path / "family.facerec") == {"Ada": 5, "Bob": 4, "Zoë": 1}
    assert said["See who is still missing"].startswith("people: 2 faces in 1 group\n")
    alone = {name: [f"{name}{n}" for n in range(count)] for name, count in (("ada", 4), ("bob", 3))}
    found = [Path(line).stem for line in said["Find photos"].splitlines()]
    assert found == ["both", *alone["ada"], *alone["bob"], "both", *alone["ada"]]
    assert "1 more forgotten" in said["Forget photos that are gone"]
    written = json.loads(exiftool("-json", "-RegionName", "-ext", "xmp", pictures))
    names = {Path(each["SourceFile"]).name[:3]: each["RegionName"] for each in written}
    assert sorted(names.pop("bot")) == ["Ada", "Bob"] and names == {"ada": "Ada", "bob": "Bob"}
