"""The smallest files of each kind of document."""

from zipfile import ZIP_DEFLATED, ZipFile

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def write_zip(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_docx(path, body):
    types = '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"/>'
    document = f"<w:document {WORD}><w:body>{body}</w:body></w:document>"
    return write_zip(path, {"[Content_Types].xml": types, "word/document.xml": document})


def write_odt(path, *paragraphs):
    from odfdo import Document, Element

    document = Document("text")
    document.body.clear()
    for paragraph in paragraphs:
        document.body.append(Element.from_tag(f"<text:p>{paragraph}</text:p>"))
    document.save(path)
    return path


def write_pdf(path, *pages, trailer=""):
    """A page is a list of lines, or `None` for a picture."""
    font = "/Resources <</Font <</F <</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    objects = ["<</Type /Catalog /Pages 2 0 R>>", f"<</Type /Pages /Kids [{kids}] /Count {len(pages)}>>"]
    for lines in pages:
        shown = "".join(f"({line}) Tj T* " for line in lines or ())
        stream = f"BT /F 10 Tf 14 TL 50 700 Td {shown}ET" if lines else "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"
        page = f"<</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] {font} /Contents {len(objects) + 2} 0 R>>"
        objects += [page, f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream"]
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    path.write_text(f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R {trailer}>>\n%%EOF\n")
    return path
