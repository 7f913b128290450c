"""The structure that a tagged PDF declares: its paragraphs, and what is no part of its content."""

import ctypes

import pypdfium2 as pdfium
from pypdfium2 import raw

BLOCK_TYPES = {"P", "H", "H1", "H2", "H3", "H4", "H5", "H6", "Title", "LI", "Caption", "BlockQuote", "TOCI"}
MAX_ELEMENTS = 20_000
MAX_NAME_BYTES = 64


def _type(element: ctypes._Pointer) -> str:
    buffer = ctypes.create_string_buffer(MAX_NAME_BYTES)
    raw.FPDF_StructElement_GetType(element, buffer, len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def tagged_paragraphs(page: pdfium.PdfPage) -> dict[int, int]:
    """Return a number for the paragraph of each piece of marked content, by its id. An untagged page has none."""
    tree = raw.FPDF_StructTree_GetForPage(page)
    if not tree:
        return {}
    paragraphs = {}
    try:
        roots = range(raw.FPDF_StructTree_CountChildren(tree))
        pending = [(raw.FPDF_StructTree_GetChildAtIndex(tree, index), 0) for index in roots]
        for number in range(1, MAX_ELEMENTS):
            if not pending:
                break
            element, paragraph = pending.pop()
            if element and _type(element) in BLOCK_TYPES:
                paragraph = number
            for index in range(raw.FPDF_StructElement_CountChildren(element)):
                if child := raw.FPDF_StructElement_GetChildAtIndex(element, index):
                    pending.append((child, paragraph))
                elif (content_id := raw.FPDF_StructElement_GetChildMarkedContentID(element, index)) >= 0:
                    paragraphs[content_id] = paragraph
    finally:
        raw.FPDF_StructTree_Close(tree)
    return paragraphs


def is_artifact(text_object: ctypes._Pointer) -> bool:
    """Return whether text is marked as no part of the content, as headers and footers are."""
    for index in range(raw.FPDFPageObj_CountMarks(text_object)):
        buffer = (ctypes.c_ushort * MAX_NAME_BYTES)()
        mark = raw.FPDFPageObj_GetMark(text_object, index)
        raw.FPDFPageObjMark_GetName(mark, buffer, ctypes.sizeof(buffer), ctypes.c_ulong())
        if bytes(buffer).decode("utf-16-le", "replace").rstrip("\0") == "Artifact":
            return True
    return False
