"""What a reader sees of a PDF. The texts are model-written."""

import pytest

from hf_detect.model.prose import SET_OFF
from tests.support.documents import HIDDEN, PARTLY_READ, PICTURE, SCAN, read, shown, write_pdf

LINES = [
    "Our school rings its first bell at half past",
    "seven, and half of the class is still asleep",
    "when the register is taken. A later start of",
    "the day would cost little, and it would give",
    "every pupil another hour of rest before the",
    "first lesson begins.",
]
OTHER_LINES = [
    "The drivers object that their routes would",
    "have to change, but towns that have tried it",
    "found new timetables within a single term of",
    "school and kept them.",
]
BODY = " ".join(LINES)
OTHER = " ".join(OTHER_LINES)
BOTH = f"{BODY}\n\n{OTHER}"
STAMP = shown("Scanned with the free edition of PocketScan, for Android and iOS", y=20)


@pytest.fixture
def read_pdf(tmp_path):
    return lambda *pages, **options: read(write_pdf(tmp_path / "a.pdf", *pages, **options))


@pytest.mark.parametrize(
    "hidden",
    [
        shown("More", y=500, state="1 g"),
        shown("More", y=500, state="0.97 0.97 0.97 rg"),
        shown("More", y=500, state="0 0 0 0 k"),
        shown("More", y=500, state="3 Tr"),
        shown("More", y=500, state="/Clear gs"),
        shown("More", y=500, size=1),
        shown("More", y=500, size=0),
        shown("More", x=-500),
        "40 490 99 30 re f " + shown("More", y=500),
        shown("More", y=500) + "1 g 40 490 99 30 re f",
        f"q 99 0 0 99 40 450 cm {PICTURE} Q " + shown("More", y=500, state="3 Tr"),
        "0 0 1 1 re W n " + shown("More", y=500),
    ],
)
def test_hidden_text_is_left_out_and_flagged(hidden, read_pdf):
    assert read_pdf(shown(*LINES) + hidden) == (BODY, HIDDEN)


@pytest.mark.parametrize("letter", ["1 g (i) Tj 0 g", "/F 1 Tf (j) Tj /F 10 Tf"])
def test_hidden_letters_between_words_are_spaces(letter, read_pdf):
    lines = [line.replace(" ", f") Tj {letter} (") for line in LINES]
    assert read_pdf(lines) == (BODY, HIDDEN)


def test_white_text_on_a_dark_shape_is_visible(read_pdf):
    assert read_pdf("0 0 0.4 rg 40 600 400 130 re f " + shown(*LINES, state="1 g")) == (BODY, ())


@pytest.mark.parametrize("page", [SCAN + shown(*LINES, state="3 Tr") + STAMP, shown(*LINES) + SCAN])
def test_an_ocr_layer_is_the_text(page, read_pdf):
    assert read_pdf(page) == (BODY, ())


def test_scans_are_told_from_covers_and_figures(read_pdf):
    logo = f"q 120 0 0 120 240 560 cm {PICTURE} Q "
    figure = f"q 500 0 0 500 50 200 cm {PICTURE} Q "
    cover = shown("Later Mornings", "A. Pupil, Year 11", x=230, y=500, leading=20)
    for picture in (logo, SCAN):
        assert read_pdf(picture + cover, LINES) == (f"Later Mornings\n\nA. Pupil, Year 11\n\n{BODY}", ())
    assert read_pdf(LINES, figure + shown("Figure 1", y=180)) == (f"{BODY}\n\nFigure 1", ())
    assert read_pdf(SCAN + STAMP) == read_pdf(SCAN + shown("Received 4 May", y=400)) == "scanned"
    assert read_pdf(LINES, SCAN + STAMP, OTHER_LINES)[1] == PARTLY_READ


def test_glyphs_without_characters_are_flagged(read_pdf):
    lines = [line.replace("fi", r"\200") for line in LINES]
    assert read_pdf(lines, unicode_map={0o200: "fb01"}) == (BODY, ())
    assert read_pdf(lines, unicode_map={0o200: "0000"})[1] == PARTLY_READ
    assert read_pdf(LINES, unicode_map={code: f"e0{code:x}" for code in range(97, 123)}) == "broken"


def test_accents_and_arabic_ligatures_are_letters(read_pdf):
    assert read_pdf(r"BT /F 10 Tf 50 700 Td [(a caf) -110 (\264) 440 (e, don\264t)] TJ ET") == ("a café, don´t", ())
    letters = {ord("m"): "0645", ord("L"): "06440627", ord("s"): "0633"}
    assert read_pdf(["mLs"], unicode_map=letters) == ("سلام", ())


@pytest.mark.parametrize("x", [25, 400])
def test_line_numbers_are_left_out(x, read_pdf):
    assert read_pdf(shown(*LINES) + shown(*range(8, 14), x=x)) == (BODY, ())


def test_a_paragraph_goes_on_past_footers_notes_and_headers(read_pdf):
    marked = LINES[1].replace("seven,", "seven,) Tj /F 6 Tf 4 Ts (1) Tj /F 10 Tf 0 Ts (")
    note = shown("1 See the rules of the school, which", "are on its notice board.", y=90, size=8, leading=10)
    first = shown(LINES[0], marked, "when the register is taken. A later start of the af-") + note
    second = shown("ternoon would cost little.")
    pages = [shown("A. Pupil", y=740) + page + shown(n, x=300, y=50) for n, page in enumerate([first, second], 1)]
    assert read_pdf(*pages) == (f"{' '.join(LINES[:3])} the afternoon would cost little.", ())


def test_a_body_that_repeats_is_no_header(read_pdf):
    assert read_pdf(LINES, LINES) == (f"{BODY}\n\n{BODY}", ())


def test_columns_are_read_in_order_whatever_the_order_of_the_file(read_pdf):
    lines = LINES + OTHER_LINES
    rows = [shown(lines[n], y=700 - 14 * n) + shown(lines[n + 5], x=270, y=700 - 14 * n) for n in range(5)]
    title = shown("Why Our School Should Start Later", x=130, y=730, size=16)
    assert read_pdf(title + "".join(rows)) == (f"Why Our School Should Start Later\n\n{BOTH}", ())


def test_a_quotation_is_kept_apart_from_an_indented_line_that_introduces_it(read_pdf):
    more = shown("The drivers had this to say about it:", *OTHER_LINES, x=86, y=616)
    assert read_pdf(shown(*LINES) + more) == (
        f"{BODY}\n\nThe drivers had this to say about it:\n\n{SET_OFF}{OTHER}",
        (),
    )


@pytest.mark.parametrize(
    ("more", "text"),
    [
        (shown(*OTHER_LINES, y=616), OTHER),
        (shown(OTHER_LINES[0], x=70, y=616) + shown(*OTHER_LINES[1:], y=602), OTHER),
        (shown(*OTHER_LINES, x=86, y=616), SET_OFF + OTHER),
        (shown(OTHER_LINES[0], y=616) + shown(*OTHER_LINES[1:], x=70, y=602), OTHER),
        (shown("• one", "• two", x=70, y=616), "one\n\ntwo"),
        (shown("Year", "Nine", y=600) + shown("Often late", "21", x=150, y=600), "Year\tOften late\nNine\t21"),
        (shown("Year", y=600) + shown("Often", "late", x=150, y=600), "Year\tOften late"),
        (shown("if a:", "    b", y=600, state="/Code 10 Tf"), f"{SET_OFF}if a:\n{SET_OFF}    b"),
        (shown("5 km) Tj /F 6 Tf 4 Ts (2", y=600), "5 km2"),
        (shown("T", y=572, size=40) + shown("he end.", x=76, y=600), "The end."),
    ],
)
def test_paragraphs_are_kept_apart_and_in_their_layout(more, text, read_pdf):
    assert read_pdf(shown(*LINES) + more) == (f"{BODY}\n\n{text}", ())


def test_tags_show_the_paragraphs_and_the_header_where_the_layout_does_not(read_pdf):
    first = [*LINES[:-1], "first lesson of the school day has to begin."]
    page = f"/Artifact BMC {shown('A. Pupil', y=714)} EMC /P <</MCID 0>> BDC {shown(*first)} EMC "
    page += f"/P <</MCID 1>> BDC {shown(*OTHER_LINES, y=616)} EMC"
    assert read_pdf(page, tagged_paragraphs=2) == (f"{' '.join(first)}\n\n{OTHER}", ())


def test_a_page_that_is_turned_is_read_and_a_watermark_is_not(read_pdf):
    assert read_pdf("0 1 -1 0 600 0 cm " + shown(*LINES, y=500)) == (BODY, ())
    assert read_pdf(shown(*LINES) + "0.7 0.7 -0.7 0.7 200 300 cm " + shown("DRAFT", y=0, size=60)) == (BODY, ())
