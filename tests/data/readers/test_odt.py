"""What a reader sees of an OpenDocument text. The texts are model-written."""

import pytest

from hf_detect.model.prose import SET_OFF
from tests.support.documents import HIDDEN, read, write_odt

BODY = "The bus comes at ten past six, long before any of us is awake."
STYLES = "".join(
    f'<style:style style:name="{name}" style:family="{family}" style:parent-style-name="{parent}">'
    f"<style:{group}-properties {settings}/></style:style>"
    for name, family, parent, group, settings in [
        ("Gone", "text", "", "text", 'text:display="none"'),
        ("Tiny", "text", "", "text", 'fo:font-size="1pt"'),
        ("White", "text", "", "text", 'fo:color="#ffffff"'),
        ("Pale", "paragraph", "", "text", 'fo:color="#fafafa"'),
        ("Paler", "paragraph", "Pale", "text", ""),
        ("Banner", "paragraph", "Pale", "paragraph", 'fo:background-color="#000080"'),
        ("Dark", "table-cell", "", "table-cell", 'fo:background-color="#000080"'),
        ("Inset", "paragraph", "", "paragraph", 'fo:margin-left="1.27cm"'),
        ("Hanging", "paragraph", "Inset", "paragraph", 'fo:text-indent="-1.27cm"'),
    ]
)
PICTURE = '<draw:frame><draw:image xlink:href="Pictures/0.png"/></draw:frame>'


def paragraph(content, style=""):
    return f'<text:p text:style-name="{style}">{content}</text:p>'


def span(text, style):
    return f'<text:span text:style-name="{style}">{text}</text:span>'


@pytest.fixture
def read_odt(tmp_path):
    return lambda body: read(write_odt(tmp_path / "a.odt", body, STYLES))


@pytest.mark.parametrize(
    "hidden",
    [
        *(paragraph(span("More", style)) for style in ("Gone", "Tiny", "White")),
        paragraph("More", "Paler"),
        f'<text:section text:display="none">{paragraph("More")}</text:section>',
    ],
)
def test_hidden_text_is_left_out_and_flagged(hidden, read_odt):
    assert read_odt(paragraph(BODY) + hidden) == (BODY, HIDDEN)


@pytest.mark.parametrize(
    ("more", "text"),
    [
        (paragraph("More", "Banner"), "More"),
        (paragraph("More", "Inset"), f"{SET_OFF}More"),
        (paragraph("a<text:line-break/>b", "Quotations"), f"{SET_OFF}a\n{SET_OFF}b"),
        (paragraph("More", "Hanging"), "More"),
        (f"<text:list><text:list-item>{paragraph('More', 'Inset')}</text:list-item></text:list>", "More"),
        (paragraph(f"a <draw:frame><draw:text-box>{paragraph('Box')}</draw:text-box></draw:frame>b"), "a b\n\nBox"),
        (
            '<table:table><table:table-row><table:table-cell table:style-name="Dark">'
            f"{paragraph('a', 'Pale')}</table:table-cell><table:table-cell>{paragraph('b')}</table:table-cell>"
            "</table:table-row></table:table>",
            "a\tb",
        ),
    ],
)
def test_visible_text_is_kept_in_its_layout(more, text, read_odt):
    assert read_odt(paragraph(BODY) + more) == (f"{BODY}\n\n{text}", ())


def test_notes_addresses_and_pictures_are_left_out(read_odt):
    note = f"<text:note><text:note-citation>1</text:note-citation>{paragraph('Route 9.')}</text:note>"
    body = BODY.replace("bus", f'<text:a xlink:href="https://example.org">bus</text:a>{note}')
    assert read_odt(paragraph(body) + paragraph(PICTURE)) == (BODY, ())


def test_pictures_alone_are_a_scan(read_odt):
    assert read_odt(paragraph(PICTURE)) == "scanned"
