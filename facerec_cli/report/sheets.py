"""Show the crops in a folder of groups as contact sheets, on one HTML page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ..core.errors import counted
from ..core.library.grouping import Crop, Group
from .files import common_folder
from .text import render_template

BEGINNING = "<!doctype html>\n<!-- facerec group -->"
MOST_SHOWN = 60  # the faces of a group that are shown before the rest are unfolded


class _Face(NamedTuple):
    """A crop on a sheet: its address, the address of its photo, its caption and its tooltip."""

    image: str
    link: str
    folder: str
    name: str
    title: str


def render(groups: Sequence[Group], remarks: Sequence[str]) -> str:
    """Return the page as HTML. Each face is captioned with its photo's name, and links to it."""
    sources = [crop.source for group in groups for crop in group.crops]
    folders = {os.path.dirname(source.photo) for source in sources if source and source.photo}
    root = common_folder(folders)
    total = sum(len(group.crops) for group in groups)
    return render_template(
        "sheets.html",
        heading=f"{counted(total, 'face')} in {counted(len(groups), 'group')}",
        root=root,
        remarks=remarks,
        most_shown=MOST_SHOWN,
        groups=[
            (folder.name, counted(len(crops), "face"), [_describe(crop, root) for crop in crops])
            for folder, crops in groups
        ],
    )


def _describe(crop: Crop, root: str) -> _Face:
    """Work out the picture, link and caption of one crop on a contact sheet."""
    path, source = crop
    image = quote(os.fsencode(f"{path.parent.name}/{path.name}"))
    if not (source and source.photo):
        return _Face(image, image, "", path.name, path.name)
    folder, name = os.path.split(source.photo.removeprefix(root).lstrip(os.sep))
    name += f", page {source.page}" if source.page > 1 else ""
    if source.origin and (time := source.origin.picture.time) is not None:
        name += f", at {time:g} s"
    title = f"{path.name}, from {source.photo}"
    return _Face(image, Path(source.photo).as_uri(), os.path.join(folder, ""), name, title)
