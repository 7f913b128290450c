"""The smallest files of each kind of document."""

from zipfile import ZIP_DEFLATED, ZipFile

from hf_detect.data.io.document_text import UnreadableError, read_document

RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
WORD = (
    f'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main" xmlns:r="{RELATIONSHIPS}" '
    'xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006" xmlns:v="urn:schemas-microsoft-com:vml"'
)
ODF = 'xmlns:xlink="http://www.w3.org/1999/xlink" ' + " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in [
        *((name, name) for name in ("office", "text", "style", "table")),
        ("draw", "drawing"),
        ("fo", "xsl-fo-compatible"),
    ]
)
HIDDEN = ("hidden_text",)
PARTLY_READ = ("partly_read",)
PICTURE = "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
SCAN = f"q 600 0 0 800 0 0 cm {PICTURE} Q "


def read(path):
    """Return a document's text and notes, or the reason that it cannot be read."""
    try:
        content = read_document(path, path.name)
    except UnreadableError as error:
        return error.flag
    return content.text, content.notes


def write_zip(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_docx(path, body, styles="", parts=None):
    """Each of `parts` is a file in the folder `word`, and its name is also its relationship's id."""
    parts = {"styles.xml": f"<w:styles {WORD}>{styles}</w:styles>", **(parts or {})}
    links = "".join(
        f'<Relationship Id="{name}" Type="{RELATIONSHIPS}/{name.split(".")[0]}" Target="{name}"/>' for name in parts
    )
    members = {
        "[Content_Types].xml": '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>',
        "word/document.xml": f"<w:document {WORD}><w:body>{body}</w:body></w:document>",
        "word/_rels/document.xml.rels": f"<Relationships>{links}</Relationships>",
    }
    return write_zip(path, members | {f"word/{name}": content for name, content in parts.items()})


def write_odt(path, body, styles=""):
    styles = f"<office:automatic-styles>{styles}</office:automatic-styles>"
    body = f"<office:body><office:text>{body}</office:text></office:body>"
    content = f"<office:document-content {ODF}>{styles}{body}</office:document-content>"
    return write_zip(path, {"META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def shown(*lines, x=50, y=700, size=10, leading=14, state=""):
    """Return the PDF operators that show lines of text, after the operators in `state`."""
    text = "".join(f"({line}) Tj T* " for line in lines)
    return f"q BT /F {size} Tf {leading} TL {x} {y} Td {state} {text}ET Q "


def write_pdf(path, *pages, trailer="", unicode_map=None, tagged_paragraphs=0):
    """A page is a list of lines, a string of operators, or `None` for a picture.

    `unicode_map` gives the hexadecimal UTF-16 of character codes that do not stand for themselves. The first page's
    marked content is tagged as `tagged_paragraphs` paragraphs, whose ids count from 0.
    """
    pairs = [f"<{code:02x}> <{value}>" for code, value in (unicode_map or {}).items()]
    cmap = f"begincmap {len(pairs)} beginbfchar {' '.join(pairs)} endbfchar endcmap"
    font = f"/Type /Font /Subtype /Type1 /Encoding /WinAnsiEncoding {'/ToUnicode 3 0 R' if pairs else ''}"
    fonts = f"/F <<{font} /BaseFont /Helvetica>> /Code <<{font} /BaseFont /Courier>>"
    resources = f"/Resources <</Font <<{fonts}>> /ExtGState <</Clear <</ca 0>>>>>>"
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type /Catalog /Pages 2 0 R>>", f"<</Type /Pages /Kids [{kids}] /Count {len(pages)}>>", _stream(cmap)]
    for content in pages:
        operators = shown(*content) if isinstance(content, list) else content or SCAN
        contents = f"/StructParents 0 /Contents {len(objects) + 2} 0 R"
        page = f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] {resources} {contents}>>"
        objects += [page, _stream(operators)]
    if tagged_paragraphs:
        root = len(objects) + 1
        tags = " ".join(f"{root + 1 + number} 0 R" for number in range(tagged_paragraphs))
        objects[0] = f"<</Type /Catalog /Pages 2 0 R /MarkInfo <</Marked true>> /StructTreeRoot {root} 0 R>>"
        objects.append(f"<</Type /StructTreeRoot /K [{tags}] /ParentTree <</Nums [0 [{tags}]]>>>>")
        objects += [f"<</S /P /P {root} 0 R /Pg 4 0 R /K {number}>>" for number in range(tagged_paragraphs)]
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R {trailer}>>\n%%EOF\n", encoding="cp1252")
    return path


def _stream(content):
    return f"<</Length {len(content)}>>\nstream\n{content}\nendstream"
