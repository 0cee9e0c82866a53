"""Read and edit keywords, which managers keep in several lists at once.

A keyword is handled as its path in digiKam's spelling, such as `People/Ada`.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence

from .packet import Packet, digest_of_property, tag_of

# Each list, with the separator between its levels, in the order in which digiKam looks for them.
# digiKam and immich show only the first list that they find.
SEPARATORS = {
    "digiKam:TagsList": "/",
    "MicrosoftPhoto:LastKeywordXMP": "/",
    "MicrosoftPhoto_:LastKeywordXMP": "/",
    "lr:hierarchicalSubject": "|",
    "mediapro:CatalogSets": "|",
    "acdsee:categories": "/",
    "dc:subject": "",
}
KEYWORD_LISTS = frozenset(map(tag_of, SEPARATORS))
WRITTEN = ("digiKam:TagsList", "lr:hierarchicalSubject", "dc:subject")
CATEGORIES, PEOPLE_SHOWN = "acdsee:categories", "Iptc4xmpExt:PersonInImage"
# ACDSee's list is markup inside a text. digiKam escapes nothing in it, so it is not always XML.
CATEGORY = re.compile(r'<Category Assigned="(\d)">((?:(?!</?Category[ >]).)*)|</Category>', re.S)


def as_level(name: str) -> str:
    """Spell a name as one level of a keyword's path: composed (NFC), and without separators.

    As in digiKam, `/` and `|` become backslashes.
    """
    return re.sub("[/|]", r"\\", unicodedata.normalize("NFC", name))


def leaf_of(path: str) -> str:
    """Return the last level of a path."""
    return path.rpartition("/")[2]


def _path_of(item: str, separator: str) -> str:
    """Convert an item of a list whose levels have this separator to a path."""
    return "/".join(map(as_level, item.split(separator or "/")))


def _categories(markup: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield the opening tag and the path of each assigned category."""
    levels: list[str] = []
    for match in CATEGORY.finditer(markup):
        if match[1] is None:
            del levels[-1:]
        else:
            levels.append(as_level(match[2]))
            if match[1] == "1":
                yield match, "/".join(levels[:32])


def paths_in(packet: Packet, name: str) -> list[str]:
    """List the keywords in the packet's list of this name, each as a path."""
    if name == CATEGORIES:
        return [path for _, path in _categories(packet.text(name))]
    return [_path_of(item, SEPARATORS[name]) for item in packet.values(name)]


def hierarchical_keywords(packet: Packet) -> list[str]:
    """List the keywords of all the lists that have levels."""
    return [path for name in SEPARATORS if SEPARATORS[name] for path in paths_in(packet, name)]


def all_keywords(packet: Packet) -> list[str]:
    """List each keyword once. A flat one that only repeats a level of another does not count."""
    paths = hierarchical_keywords(packet)
    levels = {level for path in paths for level in path.split("/")}
    flat = [word for word in packet.values("dc:subject") if as_level(word) not in levels]
    return list(dict.fromkeys(paths + [_path_of(word, "") for word in flat]))


def digests_but_keywords(packet: Packet) -> set[str]:
    """Hash each property that is not a list of keywords."""
    return {
        digest_of_property(n) for tag, n in packet.properties.items() if tag not in KEYWORD_LISTS
    }


def add_keywords(packet: Packet, keywords: Sequence[Sequence[str]]) -> None:
    """Add keywords, each given as its levels, to the lists that managers read.

    A list that is new starts with the keywords that were shown, which it would otherwise hide.
    """
    if not keywords:
        return
    shown = next(filter(None, (paths_in(packet, name) for name in SEPARATORS)), [])
    for name in WRITTEN:
        values, separator = packet.values(name), SEPARATORS[name]
        inherited = [] if values else [path.split("/") for path in shown]
        added = [
            separator.join(each.replace(separator, "\\") for each in levels)
            if separator
            else levels[-1]
            for levels in (*inherited, *keywords)
        ]
        _set_list(packet, name, list(dict.fromkeys(values + added)))


def remove_keywords(packet: Packet, paths: Collection[str], kept: Collection[str] = ()) -> None:
    """Remove keywords from every list.

    Their last levels leave the flat lists too, except those in `kept` or still used by a keyword.
    """
    if not paths:
        return
    for name, separator in SEPARATORS.items():
        if separator and name != CATEGORIES:
            values = packet.values(name)
            _set_list(packet, name, [v for v in values if _path_of(v, separator) not in paths])
    _remove_categories(packet, paths)
    leaves = set(map(leaf_of, paths)) - {*kept, *map(leaf_of, hierarchical_keywords(packet))}
    leaves |= {as_level(path) for path in paths if "/" in path}
    for name in ("dc:subject", PEOPLE_SHOWN):
        _set_list(packet, name, [v for v in packet.values(name) if as_level(v) not in leaves])


def _set_list(packet: Packet, name: str, values: list[str]) -> None:
    """Replace a list of keywords, as the kind of array that managers expect."""
    packet.set_values(name, values, "rdf:Seq" if name == "digiKam:TagsList" else "rdf:Bag")


def _remove_categories(packet: Packet, paths: Collection[str]) -> None:
    """Take these keywords out of ACDSee's categories, which digiKam also writes."""
    markup = packet.text(CATEGORIES)
    unassigned = {match.start() for match, path in _categories(markup) if path in paths}
    if not unassigned:
        return
    kept: list[str] = []
    for match in CATEGORY.finditer(markup):
        if match[1] is None and kept and kept[-1].startswith('<Category Assigned="0">'):
            kept.pop()  # it is not assigned, and has nothing below it
        elif match.start() in unassigned:
            kept.append(f'<Category Assigned="0">{match[2]}')
        else:
            kept.append(match[0])
    packet.make(CATEGORIES).text = f"<Categories>{''.join(kept)}</Categories>"
    if not kept:
        packet.drop(tag_of(CATEGORIES))
