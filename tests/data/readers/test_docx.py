"""What a reader sees of a Word document. The texts are model-written."""

import pytest

from hf_detect.model.prose import SET_OFF
from tests.support.documents import HIDDEN, PARTLY_READ, WORD, read, write_docx

WHITE = '<w:color w:val="FFFFFF"/>'
DARK = '<w:shd w:val="clear" w:fill="1F3864"/>'
BODY = "The bus comes at ten past six, long before any of us is awake."
STYLES = f"""
<w:style w:styleId="Secret"><w:rPr><w:vanish/></w:rPr></w:style>
<w:style w:styleId="Pale"><w:rPr>{WHITE}</w:rPr></w:style>
<w:style w:styleId="Paler"><w:basedOn w:val="Pale"/></w:style>
<w:style w:styleId="Circle"><w:basedOn w:val="Circle"/></w:style>
<w:style w:styleId="Zitat"><w:name w:val="Quote"/></w:style>
<w:style w:styleId="Banded"><w:tblStylePr><w:tcPr>{DARK}</w:tcPr></w:tblStylePr></w:style>
"""


def run(text, formatting=""):
    return f'<w:r><w:rPr>{formatting}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, formatting=""):
    return f"<w:p><w:pPr>{formatting}</w:pPr>{content if '<' in content else run(content)}</w:p>"


def row(*cells, formatting=""):
    return "<w:tr>" + "".join(f"<w:tc><w:tcPr>{formatting}</w:tcPr>{cell}</w:tc>" for cell in cells) + "</w:tr>"


def field(code, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{mark}"/></w:r>' for mark in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:rPr><w:vanish/></w:rPr><w:instrText>{code}</w:instrText></w:r>{separate}{result}{end}"


@pytest.fixture
def read_docx(tmp_path):
    return lambda body, parts=None: read(write_docx(tmp_path / "a.docx", body, STYLES, parts))


@pytest.mark.parametrize(
    "hidden",
    [
        paragraph(run("More", "<w:vanish/>")),
        paragraph(run("More", '<w:rStyle w:val="Secret"/>')),
        paragraph("More", '<w:pStyle w:val="Paler"/>'),
        paragraph(run("More", '<w:color w:val="F8F8F8"/>')),
        paragraph(run("More", '<w:color w:val="auto" w:themeColor="background1"/>')),
        paragraph(run("More", '<w:sz w:val="2"/>')),
        paragraph(run("More", "<w:textFill><w:noFill/></w:textFill>")),
        paragraph(run("More", '<w:color w:val="1F3864"/>'), DARK),
    ],
)
def test_hidden_text_is_left_out_and_flagged(hidden, read_docx):
    assert read_docx(paragraph(BODY) + hidden) == (BODY, HIDDEN)


@pytest.mark.parametrize(
    "visible",
    [
        paragraph(run("More", WHITE), DARK),
        paragraph(run("More", WHITE + '<w:highlight w:val="black"/>')),
        paragraph(run("More", '<w:vanish w:val="0"/>'), '<w:pStyle w:val="Secret"/>'),
        paragraph("More", DARK + '<w:pStyle w:val="Circle"/>'),
        paragraph(run("More") + run(" ", WHITE) + run("", "<w:vanish/>")),
        f"<w:tbl>{row(paragraph(run('More', WHITE)), formatting=DARK)}</w:tbl>",
        f'<w:tbl><w:tblPr><w:tblStyle w:val="Banded"/></w:tblPr>{row(paragraph(run("More", WHITE)))}</w:tbl>',
    ],
)
def test_text_that_can_be_seen_is_kept_without_a_flag(visible, read_docx):
    assert read_docx(visible) == ("More", ())


@pytest.mark.parametrize("formatting", [WHITE, '<w:sz w:val="2"/>'])
def test_hidden_letters_between_words_are_spaces(formatting, read_docx):
    assert read_docx(paragraph(run("i", formatting).join(map(run, BODY.split())))) == (BODY, HIDDEN)


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (paragraph(run("one") + '<w:r><w:br w:type="page"/></w:r>' + run("two")), "one two"),
        (paragraph(run("one") + "<w:r><w:br/><w:tab/></w:r>" + run("two")), "one\ntwo"),
        (paragraph(f'<w:fldSimple w:instr="DATE">{run("May")}</w:fldSimple>'), "May"),
        (paragraph(field("HYPERLINK https://example.org", run("here"))), "here"),
        (paragraph("T", '<w:framePr w:dropCap="drop"/>') + paragraph("he bus"), "The bus"),
        (paragraph(f"<w:moveFrom>{run('old')}</w:moveFrom><w:moveTo>{run('new')}</w:moveTo>"), "new"),
        (paragraph("one ", "<w:rPr><w:del/></w:rPr>") + paragraph("two"), "one two"),
        (f"<w:sdt><w:sdtContent>{paragraph('one')}</w:sdtContent></w:sdt>", "one"),
        (paragraph(run("late.") + run("12", '<w:vertAlign w:val="superscript"/>')), "late."),
        (paragraph(run("5 km") + run("2", '<w:vertAlign w:val="superscript"/>')), "5 km2"),
        (f"<w:tbl>{row(paragraph('a'), paragraph('b'))}{row(paragraph('c'), paragraph('d'))}</w:tbl>", "a\tb\nc\td"),
        (f"<w:tbl>{row(paragraph('a') + paragraph('b'), paragraph('c'))}</w:tbl>", "a\n\nb\n\nc"),
    ],
)
def test_the_words_are_as_word_shows_them(body, text, read_docx):
    assert read_docx(body) == (text, ())


@pytest.mark.parametrize(
    ("formatting", "start"),
    [
        ('<w:pStyle w:val="Zitat"/>', SET_OFF),
        ('<w:ind w:left="720"/>', SET_OFF),
        ('<w:ind w:firstLine="720"/>', ""),
        ('<w:ind w:left="720" w:hanging="720"/>', ""),
        ('<w:ind w:left="720"/><w:jc w:val="center"/>', ""),
        ('<w:ind w:left="720"/><w:numPr><w:numId w:val="1"/></w:numPr>', ""),
    ],
)
def test_only_block_quotations_are_set_off(formatting, start, read_docx):
    assert read_docx(paragraph(BODY) + paragraph(BODY, formatting)) == (f"{BODY}\n\n{start}{BODY}", ())


def test_a_body_that_is_all_indented_is_no_quotation(read_docx):
    assert read_docx(paragraph(BODY, '<w:ind w:left="720"/>')) == (BODY, ())


def test_a_text_box_is_read_once_after_its_paragraph(read_docx):
    content = f"<w:txbxContent>{paragraph(run('Box', WHITE))}</w:txbxContent>"
    box = f'<w:pict><v:rect fillcolor="#000080"><v:textbox>{content}</v:textbox></v:rect></w:pict>'
    both = f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
    assert read_docx(paragraph(f"{run('one ')}<w:r>{both}</w:r>{run('two')}")) == ("one two\n\nBox", ())


@pytest.mark.parametrize(("note", "notes"), [("Route 9.", ()), (BODY * 2, PARTLY_READ)])
def test_footnotes_are_left_out_and_flagged_if_they_outweigh_the_body(note, notes, read_docx):
    part = f'<w:footnotes {WORD}><w:footnote w:id="1">{paragraph(note)}</w:footnote></w:footnotes>'
    body = paragraph(run(BODY) + '<w:r><w:footnoteReference w:id="1"/></w:r>')
    assert read_docx(body, {"footnotes.xml": part}) == (BODY, notes)


def test_embedded_files_are_read_or_flagged(read_docx, tmp_path):
    parts = {
        "a.html": "<p>café</p>",
        "a.mht": "Content-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n\n<p>caf=C3=A9",
        "a.docx": write_docx(tmp_path / "inner.docx", paragraph("café")).read_bytes(),
        "a.rtf": r"{\rtf1 More}",
    }
    for name in parts:
        expected = (BODY, PARTLY_READ) if name == "a.rtf" else (f"{BODY}\n\ncafé", ())
        assert read_docx(f'{paragraph(BODY)}<w:altChunk r:id="{name}"/>', parts) == expected


def test_pictures_alone_are_a_scan(read_docx):
    assert read_docx(paragraph("<w:r><w:drawing/></w:r>")) == "scanned"
