"""Opening the zip of XML parts that a .docx or .odt file is. Needs the `documents` extra."""

from zipfile import ZipFile

from lxml import etree
from lxml.etree import _Element as Element

from .limits import MAX_BYTES, MAX_MARKUP_BYTES, check_limit


class Package:
    """The parts of a document, and of the documents that it embeds, within one limit on their markup."""

    def __init__(self, archive: ZipFile, outer: "Package | None" = None) -> None:
        self.archive = archive
        self.names = set(archive.namelist())
        self._outermost: Package = self if outer is None else outer._outermost
        self._bytes_read = 0
        check_limit(sum(info.file_size for info in archive.infolist()), MAX_BYTES, "bytes once unpacked")

    def read(self, name: str) -> bytes:
        """Return a part's bytes. Raise an `UnreadableError` if that makes too many in all."""
        self._outermost._bytes_read += self.archive.getinfo(name).file_size
        check_limit(self._outermost._bytes_read, MAX_MARKUP_BYTES, "bytes of markup")
        return self.archive.read(name)

    def xml(self, name: str) -> Element:
        """Return the root of a part. Entities are not resolved, so nothing outside the file is opened."""
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        root = etree.fromstring(self.read(name), parser)
        etree.strip_elements(root, etree.Entity, with_tail=False)
        return root

    def optional_xml(self, name: str) -> Element:
        """Return the root of a part, or an empty element if there is no such part."""
        return self.xml(name) if name in self.names else etree.Element("missing")


def local_name(element: Element) -> str:
    """Return an element's tag without its namespace, which differs between the versions of a format."""
    return str(element.tag).rpartition("}")[2]


def attributes(element: Element | None) -> dict[str, str]:
    """Return an element's attributes by their names without namespaces. A missing element has none."""
    if element is None:
        return {}
    return {name.rpartition("}")[2]: value for name, value in element.items()}
