"""Keep our own keywords in a packet up to date, and leave everyone else's alone."""

from collections.abc import Sequence
from typing import NamedTuple

from .packet import Packet, add_item, items, remove, value_of

GUESSED_KEYWORDS = "facerec:GuessedKeywords"
PARENT = "People"


class KeywordList(NamedTuple):
    """A property that holds keywords."""

    name: str
    separator: str = ""  # between the levels of a hierarchy
    kind: str = "rdf:Bag"

    def joined(self, levels: Sequence[str]) -> str:
        if not self.separator:
            return levels[-1]
        return self.separator.join(level.replace(self.separator, "\\") for level in levels)

    def split(self, keyword: str) -> list[str]:
        return keyword.split(self.separator) if self.separator else [keyword]


# In the order in which immich looks for them. It reads only the first that it finds.
WRITTEN = (
    KeywordList("digiKam:TagsList", "/", "rdf:Seq"),
    KeywordList("lr:hierarchicalSubject", "|"),
    KeywordList("dc:subject"),
)
COPIED_BY_DIGIKAM = ("MicrosoftPhoto:LastKeywordXMP", "mediapro:CatalogSets")


def set_keywords(
    packet: Packet,
    embedded: Packet,
    iptc: Sequence[str],
    names: Sequence[str],
    tagged: Sequence[str],
) -> None:
    """Make `names` our keywords in a sidecar's `packet`.

    A keyword that a person has deleted is not added again, and one for somebody whom they have
    `tagged` becomes theirs. `embedded` and `iptc` are what the photo itself holds.
    """
    earlier = packet.values(GUESSED_KEYWORDS)
    wanted, theirs = _spellings(names), _spellings(tagged)
    ours = [keyword for keyword in earlier if keyword in wanted]
    others = _every_keyword(packet) or _every_keyword(embedded) or [[word] for word in iptc]
    for keywords in WRITTEN:
        for name in names:
            keyword = keywords.joined([PARENT, name])
            if keyword not in ours:
                if packet.get(keywords.name) is None:  # a new list must hide nothing
                    for other in dict.fromkeys(map(keywords.joined, others)):
                        add_item(packet.make(keywords.name), other, keywords.kind)
                leaves = (keywords.split(word)[-1] for word in packet.values(keywords.name))
                if keywords.joined([name]) not in leaves:
                    add_item(packet.make(keywords.name), keyword, keywords.kind)
                    ours.append(keyword)
    _withdraw(packet, set(earlier) - wanted - theirs)
    packet.set_values(GUESSED_KEYWORDS, ours)


def _spellings(names: Sequence[str]) -> set[str]:
    return {keywords.joined([PARENT, name]) for keywords in WRITTEN for name in names}


def _every_keyword(packet: Packet) -> list[list[str]]:
    """The levels of each keyword in the first list that has any, but for our own."""
    ours = packet.values(GUESSED_KEYWORDS)
    for keywords in WRITTEN:
        if found := [word for word in packet.values(keywords.name) if word not in ours]:
            return list(map(keywords.split, found))
    return []


def _withdraw(packet: Packet, stale: set[str]) -> None:
    for name in (*(keywords.name for keywords in WRITTEN), *COPIED_BY_DIGIKAM):
        for item in items(packet.get(name)):
            if value_of(item) in stale and not len(remove(item)):
                packet.drop(name)
