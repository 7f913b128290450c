"""What a reader sees of an HTML page. The texts are model-written."""

import pytest

from hf_detect.data.io.readers import css
from hf_detect.model.prose import SET_OFF
from tests.support.documents import HIDDEN, PARTLY_READ, read

BODY = "The bus comes at ten past six, long before any of us is awake."


@pytest.fixture
def read_html(tmp_path):
    def write_and_read(source, encoding="utf-8"):
        (tmp_path / "a.html").write_text(source, encoding=encoding)
        return read(tmp_path / "a.html")

    return write_and_read


@pytest.mark.parametrize(
    "style",
    [
        "display: NONE",
        "visibility: hidden",
        "opacity: 0",
        "font-size: 0",
        "font: 1pt serif",
        "font-size: 5%",
        "color: white",
        "color: #fdfdfd",
        "color: rgb(0 0 0 / 0%)",
        "color: transparent",
        "--ink: #fff; color: var(--ink)",
        "background: black",
        "position: absolute; left: -9999px",
        "text-indent: -100em",
        "height: 0; overflow: hidden",
        "position: absolute; clip: rect(0, 0, 0, 0)",
        "transform: scale(0)",
    ],
)
def test_hidden_text_is_left_out_and_flagged(style, read_html):
    assert read_html(f'<p>{BODY}<div style="{style}"><b>More</b></div>') == (BODY, HIDDEN)
    sheet = f"<style>@media screen {{ body > .extra {{ {style} }} }}</style>"
    assert read_html(f"{sheet}<p>{BODY}<div class=extra><b>More</b></div>") == (BODY, HIDDEN)


@pytest.mark.parametrize(
    "source",
    [
        '<div style="background: #123 none"><p style="color: white">More</div>',
        '<div style="background: url(a.png)"><p style="color: white">More</div>',
        "<table><tr><td bgcolor=black><font color=white>More</font></table>",
        '<div style="font-size: 0"><p style="font-size: 1rem">More</div>',
        '<div style="visibility: hidden"><p style="visibility: visible">More</div>',
        "<style>p {display: none} #a {display: block}</style><p id=a>More",
        '<style>p {display: block !important}</style><p style="display: none">More',
        "<style>@media print {p {display: none}} p::after {opacity: 0} p:odd() {opacity: 0}</style><p>More",
        "<nav><a hidden href=/>Home</a></nav><a hidden href=#top>Skip to content</a><p>More<i hidden> </i>",
    ],
)
def test_text_that_can_be_seen_is_kept_without_a_flag(source, read_html):
    assert read_html(source) == ("More", ())


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("<p>one <del>old</del><ins>t</ins><!-- note -->wo\nthree<br>four", "one two three\nfour"),
        (f"<nav>Home</nav><header>Site</header><main>{BODY}</main><aside>Ads</aside><footer>Us</footer>", BODY),
        ("<main>one<aside>two</aside>three</main>", "one\n\ntwo\n\nthree"),
        ("<ul><li>one<li>two</ul>", "one\n\ntwo"),
        ("<table><tr><th>a<th>b<tr><td><p>c<td>d</table>", "a\tb\nc\td"),
        ("<table><tr><td><p>a<p>b<td>c</table>", "a\n\nb\n\nc"),
        ("<blockquote><p>one<br>two</blockquote>three", f"{SET_OFF}one\n{SET_OFF}two\n\nthree"),
        ("<pre>if a:\n\tb()</pre>", f"{SET_OFF}if a:\n{SET_OFF}    b()"),
        (f'<p>{BODY}<p style="margin-left: 1cm">one', f"{BODY}\n\n{SET_OFF}one"),
        ("<p>&emsp;&emsp;one\ttwo", "one two"),
        (f"<p>{BODY}<a href=#fn1><sup>1</sup></a><section class=footnotes>Route 9.</section>", BODY),
        ("<html><body>one</body></html><p>two", "one\n\ntwo"),
        pytest.param("<font>" * 1500 + "one", "one", id="unclosed tags"),
    ],
)
def test_the_words_are_as_a_browser_shows_them(source, text, read_html):
    assert read_html(source) == (text, ())


@pytest.mark.parametrize(
    ("declared", "actual", "text"),
    [("iso-8859-2", "iso-8859-2", "żółw"), ("latin1", "cp1252", "“é”"), ("latin1", "utf-8", "é"), ("x", "utf-8", "é")],
)
def test_the_declared_encoding_is_used_unless_it_is_wrong(declared, actual, text, read_html):
    assert read_html(f'<meta charset="{declared}"><p>{text}</p>', actual) == (text, ())


def test_a_page_that_is_mostly_left_out_is_partly_read(read_html):
    assert read_html(f"<main>one</main><aside>{BODY}</aside>") == ("one", PARTLY_READ)
    assert read_html("<p>one" + "<div>" * 3000 + BODY)[1] == PARTLY_READ


def test_selectors_cannot_take_unlimited_time(read_html, monkeypatch):
    monkeypatch.setattr(css, "MAX_MATCHING_SECONDS", 0.05)
    assert read_html(f"<style>a {'div ' * 12} {{color: red}}</style>" + "<div>" * 100) == "too_large"


def test_long_text_in_a_part_that_is_left_out_does_not_go_unnoticed(tmp_path):
    long = "The river runs under a stone. " * 9
    for number, (markup, expected) in enumerate(
        [
            (f"<dialog open>{long}</dialog>", (f"Short.\n\n{long.strip()}", ())),
            (f"<object>{long}</object>", ("Short.", PARTLY_READ)),
            (f"<footer><a>{long}</a></footer>", ("Short.", PARTLY_READ)),
        ]
    ):
        (path := tmp_path / f"{number}.html").write_text(f"<p>Short.</p>{markup}")
        assert read(path) == expected
