"""Edit an XMP packet as a tree, so that everything that we do not understand is kept.

RDF has several spellings for one thing. A field may be an attribute or an element, and a structure
may or may not be wrapped in an `rdf:Description`. The functions here read them all.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cache

from lxml import etree

from ...errors import UnreadableError
from ..sources import describe_open_error

type Node = etree._Element

MAX_BYTES = 32 * 2**20  # Lightroom's masks can take several megabytes
MAX_PROPERTIES = 10_000
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "x": "adobe:ns:meta/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "video": "http://www.video/",
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "stArea": "http://ns.adobe.com/xmp/sType/Area#",
    "stDim": "http://ns.adobe.com/xap/1.0/sType/Dimensions#",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MicrosoftPhoto_": "http://ns.microsoft.com/photo/1.0",  # as exiftool spells it
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "facerec": "urn:x-facerec:xmp/1.0/",
}
EMPTY = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}"/></x:xmpmeta>
<?xpacket end="w"?>""".encode()
SYNTAX = (f"{{{NAMESPACES['rdf']}}}", f"{{{NAMESPACES['xml']}}}")  # such names hold no data


@cache
def tag_of(name: str) -> str:
    """Turn `prefix:Name` into the `{namespace}Name` that lxml uses."""
    prefix, local = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


class Packet:
    """The XMP in `content`, which may be UTF-8, UTF-16 or UTF-32.

    Methods take names as `prefix:Name`. `properties` maps each top-level tag to its element.
    """

    def __init__(self, content: bytes = EMPTY) -> None:
        if len(content) > MAX_BYTES:
            raise UnreadableError(f"is over the limit of {MAX_BYTES >> 20} MiB")
        parser = etree.XMLParser(resolve_entities=False)
        try:
            self._tree = etree.fromstring(content, parser).getroottree()
        except etree.XMLSyntaxError as error:
            cause = " ".join(error.msg.split())
            raise UnreadableError(f"is not well-formed XML ({cause})") from None
        if self._tree.docinfo.internalDTD is not None:
            raise UnreadableError("has a document type, which XMP does not allow")
        if (rdf := next(self._tree.iter(tag_of("rdf:RDF")), None)) is None:
            raise UnreadableError("is XML, but not XMP")
        descriptions = list(rdf.iterchildren(tag_of("rdf:Description")))
        if sum(len(each) + len(each.attrib) for each in descriptions) > MAX_PROPERTIES:
            raise UnreadableError(f"has over {MAX_PROPERTIES:,} properties")
        self._rdf, self._about = rdf, text(rdf, "rdf:about")
        self.toolkit = self._tree.getroot().get(tag_of("x:xmptk"))
        self.properties: dict[str, Node] = {}
        for description in descriptions:
            for tag in [key for key in description.attrib if not key.startswith(SYNTAX)]:
                etree.SubElement(description, tag).text = description.attrib.pop(tag)
            for node in description.iterchildren(etree.Element):
                self.properties.setdefault(str(node.tag), node)

    def get(self, name: str) -> Node | None:
        """Return a top-level property, or None."""
        return self.properties.get(tag_of(name))

    def text(self, name: str) -> str:
        """Return a simple value, or "" if there is none."""
        return value_of(self.get(name))

    def values(self, name: str) -> list[str]:
        """List the items of an array. Some programs write a list of one as a simple value."""
        node = self.get(name)
        return list(filter(None, [*map(value_of, items(node))] or [value_of(node)]))

    def set_values(self, name: str, values: Sequence[str], kind: str = "rdf:Bag") -> None:
        """Replace an array, unless it holds these values already. An empty one is dropped."""
        if list(values) == self.values(name):
            return
        self.make(name).clear()
        for value in values:
            add_item(self.make(name), value, kind)
        if not values:
            self.drop(tag_of(name))

    def make(self, name: str, *prefixes: str) -> Node:
        """Return a property, adding it if need be. `prefixes` are those that its fields use."""
        if tag_of(name) not in self.properties:
            declared = {each: NAMESPACES[each] for each in (name.partition(":")[0], *prefixes)}
            self.properties[tag_of(name)] = add(self._add_description(declared), name)
        return self.properties[tag_of(name)]

    def copy_in(self, node: Node) -> None:
        """Copy a top-level property of another packet, unless this one has that property."""
        if node.tag not in self.properties:
            self.properties[str(node.tag)] = copy = deepcopy(node)
            copy.tail = None
            self._add_description({}).append(copy)

    def _add_description(self, namespaces: dict[str, str]) -> Node:
        """Append an `rdf:Description`, which is the element that holds properties."""
        about = {tag_of("rdf:about"): self._about}  # which must be the same throughout a packet
        return etree.SubElement(self._rdf, tag_of("rdf:Description"), about, namespaces)

    def drop(self, tag: str) -> None:
        """Remove a top-level property, and its description if that is then empty."""
        if (node := self.properties.pop(tag, None)) is not None:
            description = remove(node)
            if not len(description):
                remove(description)

    def __bytes__(self) -> bytes:
        """Write the packet in UTF-8, with one element a line."""
        etree.indent(self._tree, " ")
        return etree.tostring(self._tree, encoding="utf-8", pretty_print=True)


@contextmanager
def errors_about(subject: str, remedy: str = "repair or delete that") -> Iterator[None]:
    """Re-raise a failure to read as an `UnreadableError` that names its subject and a remedy.

    For example, "is cut off" becomes "its sidecar a.xmp is cut off; repair or delete that".
    """
    try:
        yield
    except (OSError, UnreadableError) as error:
        is_unopened = isinstance(error, OSError)
        cause = f"cannot be read ({describe_open_error(subject, error)})" if is_unopened else error
        raise UnreadableError(f"{subject} {cause}; {remedy}") from None


def digest(content: str) -> str:
    """Return a short hash by which a text can be recognised without being kept."""
    return hashlib.sha256(content.encode(errors="surrogatepass")).hexdigest()[:12]


def digest_of_property(node: Node) -> str:
    """Hash a property's name and values, in a way that does not depend on their RDF spelling."""
    values = [
        value.strip()
        for each in node.iter(etree.Element)
        for key, value in (("", each.text or ""), *each.attrib.items())
        if not key.startswith(SYNTAX) and value.strip()
    ]
    return digest(repr((node.tag, sorted(values))))


def _field_holders(structure: Node | None) -> Iterator[Node]:
    """Yield the elements in which a structure's fields may be."""
    if structure is not None:
        yield from structure.iterchildren(tag_of("rdf:Description"))
        yield structure


def field(structure: Node | None, name: str) -> Node | None:
    """Return a field that is an element, or None."""
    found = (
        node for holder in _field_holders(structure) for node in holder.iterchildren(tag_of(name))
    )
    return next(found, None)


def text(structure: Node | None, name: str) -> str:
    """Return a simple field's value, or "" if there is none."""
    for holder in _field_holders(structure):
        if (value := holder.get(tag_of(name))) is not None:
            return value.strip()
    return value_of(field(structure, name))


def value_of(node: Node | None) -> str:
    """Return an element's own text."""
    return "" if node is None else (node.text or "").strip()


def _container(array: Node | None) -> Node | None:
    """Return the element that holds an array's items, or None."""
    kinds = map(tag_of, ("rdf:Bag", "rdf:Seq", "rdf:Alt"))
    return None if array is None else next(array.iterchildren(*kinds), None)


def items(array: Node | None) -> list[Node]:
    """List the items of an array of any kind."""
    container = _container(array)
    return [] if container is None else list(container.iterchildren(tag_of("rdf:li")))


def add(parent: Node, name: str, value: str | None = None) -> Node:
    """Append a child, under the usual prefix if the packet has none for its namespace."""
    prefix = name.partition(":")[0]
    node = etree.SubElement(parent, tag_of(name), nsmap={prefix: NAMESPACES[prefix]})
    node.text = value
    return node


def add_item(array: Node, value: str | None = None, kind: str = "rdf:Bag") -> Node:
    """Append an item. An array that is still empty becomes one of this `kind`."""
    container = _container(array)
    if container is None:
        array.text, container = None, add(array, kind)
    item = add(container, "rdf:li", value)
    if kind == "rdf:Alt":
        item.set(tag_of("xml:lang"), "x-default")
    return item


def add_field(structure: Node, name: str, value: str | None = None) -> Node:
    """Append a field to an RDF structure, inside its `rdf:Description` if it has one."""
    holder = next(_field_holders(structure))
    if holder is structure:
        structure.set(tag_of("rdf:parseType"), "Resource")
    return add(holder, name, value)


def remove(node: Node) -> Node:
    """Take a node out of its parent, and return the parent."""
    parent = node.getparent()
    assert parent is not None
    parent.remove(node)
    return parent
