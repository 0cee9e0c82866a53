"""A former name belongs to the folders that had it."""

import shutil

from facerec_cli import core
from tests.helpers import GALLERY, PROBES, make_gallery


def test_a_later_folder_of_a_former_name_is_a_new_person(full, tmp_path):
    model, groups = tmp_path / "m", tmp_path / "groups"
    full("enroll", make_gallery(groups, {"person-001": "s5", "person-002": "s6"}), "-m", model)
    full("rename", "person-001", "Ada", "-m", model)
    full("rename", "person-002", "Bob", "-m", model)
    # Under the very same paths: a stranger, and other photos of Bob.
    make_gallery(groups, {"person-001": "s10"})
    for number in (1, 2, 3):
        shutil.copy(GALLERY / f"s6/{number + 3}.png", groups / f"person-002/{number}.png")
    assert "3 photos missing" in full("enroll", groups, "-m", model).stdout
    # Elsewhere: another stranger, and Ada's photos under a new number.
    later = make_gallery(tmp_path / "later", {"person-002": "s11", "person-007": "s5"})
    shutil.copy(GALLERY / "s6/4.png", later / "person-002/stray.png")
    full("enroll", later, "-m", model)
    assert core.people(model) == {"Ada": 3, "Bob": 3, "person-001": 3, "person-002": 4}
    probes = [PROBES / name / "8.png" for name in ("s5", "s6", "s10", "s11")]
    assert full.names(model, *probes) == ["Ada", "Bob", "person-001", "person-002"]


def test_swapped_and_reused_names_stay_as_they_were_set(plain, tmp_path):
    model = tmp_path / "m"
    gallery = make_gallery(tmp_path / "g", {"A": "s5", "B": "s6", "C": "s10", "D": "s11"})
    plain("enroll", gallery, "-m", model)
    plain("remove", "C", "D", "-m", model)
    for old, new in [("A", "spare"), ("B", "A"), ("spare", "B")]:
        plain("rename", old, new, "-m", model)
        (gallery / old).rename(gallery / new)
    plain("enroll", "--person", "C", GALLERY / "s12/1.png", "-m", model)
    make_gallery(tmp_path / "other", {"D": "s16"})
    summary = plain("enroll", gallery, tmp_path / "other", "-m", model).stdout
    assert "C was removed" in summary and "D was removed" in summary
    assert core.people(model) == {"A": 3, "B": 3, "C": 1, "D": 3}
    photos = [GALLERY / name / "1.png" for name in ("s6", "s5", "s12", "s16")]
    assert plain.names(model, *photos, "--closed-set") == ["A", "B", "C", "D"]


def test_another_photo_of_a_removed_person_brings_their_folder_back(full, tmp_path):
    model, gallery = tmp_path / "m", make_gallery(tmp_path / "g", ["s5", "s6"])
    full("enroll", gallery, "-m", model)
    full("remove", "s6", "-m", model)
    full("enroll", "--person", "s6", PROBES / "s6/8.png", "-m", model)
    full("enroll", gallery, "-m", model)
    assert core.people(model) == {"s5": 3, "s6": 4}


def test_a_folder_may_take_a_removed_name_though_the_two_shared_a_photo(tmp_path):
    model, gallery = tmp_path / "m", make_gallery(tmp_path / "g", ["s5"])
    other = make_gallery(tmp_path / "other", ["s6"])
    shutil.copy(other / "s6/1.png", gallery / "s5/both.png")
    core.enroll([gallery, other], model)
    core.remove(model, "s6")
    (gallery / "s5").rename(gallery / "s6")
    assert core.enroll([gallery, other], model).kept_out == ["s6"]
    assert core.people(model) == {"s6": 4}


def test_a_folder_that_changes_only_its_case_is_one_person(plain, tmp_path):
    model, gallery = tmp_path / "m", make_gallery(tmp_path / "g", {"ada": "s5", "Bob": "s6"})
    plain("enroll", gallery, "-m", model)
    plain("enroll", "--person", "ada", GALLERY / "s5/7.png", "-m", model)
    (gallery / "ada").rename(gallery / "Ada")
    (gallery / "ada").symlink_to("Ada")  # the old paths still open, as where case is ignored
    plain("enroll", gallery, "-m", model)
    assert core.people(model) == {"Ada": 4, "Bob": 3}
