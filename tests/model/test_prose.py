"""A detector of machine text judges only running prose. The texts and the references are model-written."""

import random
import shutil
import textwrap
import time

import pytest
from lxml import html
from transformers import pipeline

from hf_detect import Detector, calibrate, train
from hf_detect.model.prose import SET_OFF, running_prose
from tests.support.commands import main_scores, run
from tests.support.rows import machine_rows, read_json, span_row, span_rows, write_json, write_jsonl

FIRST = (
    "Our town closed its only pool in 2019, and nobody has learnt to swim here since. However, I think the council "
    "was right about the cost, because the roof leaked and the boiler was older than my father."
)
SECOND = (
    "Okafor (2018) argues that a pool pays for itself in health. In Leeds, Sam and I saw one that was empty all "
    "afternoon, so I doubt that, but I would still like the little ones to have a lesson each week."
)
ESSAY = f"{FIRST}\n\n{SECOND}"
QUOTED = (
    "Public amenities play a pivotal role in fostering vibrant communities. By investing in shared spaces, local "
    "leaders empower residents of all ages to thrive, to connect with one another and to build a healthier future "
    "for the generations that will follow them."
)
REFERENCES = {
    "APA": [
        "Okafor, N. A., & van Dijk, P. (2018). The price of a closed pool and what it means for the children of small "
        "towns. Journal of Leisure, 12(3), 45–67. https://doi.org/10.1000/182",
        "Office for Public Baths. (n.d.). Swimming in numbers. Retrieved from https://example.org/baths",
    ],
    "MLA": [
        "Okafor, Nia, and Piet Dijk. “The Price of a Closed Pool.” Leisure, vol. 12, no. 3, 2018, pp. 45-67.",
        "Lund, Erik. Water for All. Harbour Books, 2004.",
        "“Swimming in Numbers.” Public Baths, 3 May 2020, www.example.org/baths.",
    ],
    "Harvard": [
        "Lund, E. (2004) Water for all. 2nd edn. London: Harbour.",
        "OPB (2020) Swimming in numbers. Leeds: OPB.",
    ],
    "IEEE": ["[1] N. Okafor and P. Dijk, “The price of a closed pool,” in Proc. Leisure, 2018, pp. 45–67."],
    "Vancouver": [
        "1. Okafor NA, Dijk P. The price of a closed pool. J Leis. 2018;12(3):45-67.",
        "2. Lund E. Water. 2004.",
    ],
    "Chicago notes": ["1. Erik Lund, Water for All (London: Harbour Books, 2004), 315–16.", "2. Ibid., 37."],
    "ACL": ["Nia Okafor and Piet Dijk. 2018. The price of a closed pool. In Proceedings of Leisure, pages 45–67."],
}
COVER = (
    "Harbour College\nName: Ada Lund\nStudent number: 20417\nTutor: Dr. N. Okafor, Ph.D.\n3 May 2024\n\nI declare that "
    "this essay is my own work, that I have named all of the sources which I used, and that I have not handed it in "
    "for any other course.\n\nShould the Pool Open Again?\n\n"
)
BETWEEN_PARAGRAPHS = [
    "2. The Case Against",
    "## Costs and benefits.",
    "Who would pay?",
    "Table 1. Visits by year.\nYear\tVisits\n2017\tAbout 9,000.",
    "| year | visits |\n|---|---|\n| 2017 | about nine thousand. |",
    "```\nthe total is printed here.\n\nprint(total)\n```",
    "def visits(year):\n    total = sum(days)\n    return total",
    f"> {QUOTED}",
    f"{SET_OFF}{QUOTED}",
    f"\t{QUOTED}",
    f"“{QUOTED}” (Okafor, 2018, p. 4)",
    textwrap.indent(textwrap.fill(QUOTED, 60), "     "),
]


def words_of(text):
    return running_prose(text).split()


@pytest.mark.parametrize("style", REFERENCES)
def test_references_are_left_out_however_they_are_laid_out(style):
    entries = REFERENCES[style]
    for heading in ("References\n", "## Works Cited\n\n", ""):
        assert running_prose(f"{ESSAY}\n\n{heading}" + "\n".join(entries)) == ESSAY
    wrapped = [
        textwrap.fill(entry, 70, subsequent_indent="    ") for entry in (FIRST, SECOND, "Bibliography", *entries)
    ]
    assert words_of("\n\n".join(wrapped)) == ESSAY.split()
    if style not in ("ACL", "Chicago notes"):
        assert words_of(f"{ESSAY} References: {' '.join(entries)}".replace("\n", " ")) == ESSAY.split()


@pytest.mark.parametrize("other", BETWEEN_PARAGRAPHS)
def test_what_is_no_prose_is_left_out_between_paragraphs(other):
    assert words_of(f"{FIRST}\n\n{other}\n\n{SECOND}") == ESSAY.split()


@pytest.mark.parametrize(
    "form", ["‘{}’", "'{}' (Lund, 2004)", "“A “b” {}”", "“{0}\n\n“{0}”", "“{}”1", "„{}“", "{} (Lund, p. 4).", "\t\t{}"]
)
def test_an_introduced_quotation_is_left_out(form):
    before = f"\t{FIRST} As one report puts it:"
    assert words_of(f"{before}\n\n{form.format(QUOTED[:94])}\n\n\t{SECOND}") == f"{before} {SECOND}".split()


def test_a_cover_sheet_and_the_marks_of_notes_are_left_out():
    assert running_prose(COVER + ESSAY.replace("since.", "since.1").replace("health", "health2")) == ESSAY
    assert running_prose(ESSAY.replace("since.", "since.[^a]") + "\n\n[^a]: So my aunt says.") == ESSAY
    assert running_prose(f"This essay is entirely my own work, and I have named all help.\n\n{ESSAY}") == ESSAY
    first = f"The report submitted by the council was short. {ESSAY}"
    assert running_prose(f"A Title\n\n{first}") == first


def test_words_without_spaces_count_towards_what_is_left_out():
    assert running_prose(f"{FIRST}\n> {QUOTED.replace(' ', chr(0x2800))}").flags == ("mostly_left_out",)


@pytest.mark.parametrize(
    "text",
    [
        ESSAY,
        f"\t{FIRST}\n\t{SECOND}\n\t{QUOTED}\n",
        f"{FIRST}\n    {SECOND}\n    {QUOTED}",
        textwrap.fill(ESSAY, 72),
        textwrap.fill(ESSAY, 30),
        f"{FIRST}\n\n\t{QUOTED}\n\n{SECOND}\n\n\t{QUOTED}\n\n{FIRST}",
        f"{ESSAY}\n\nHowever, Lund and Okafor (2019, p. 12) argue that a pool does little for pupils.",
        f"{ESSAY}\n\nGenerative AI, which spread in 2022, has changed how essays are marked (Lund, 2023, p. 4).",
        f"{ESSAY}\n\nThe US, in 2008, saw a crash. Many lost their homes.",
        f"{ESSAY}\nI was wrong.\n“No,” she said.",
        "The pool is shut\nThe rain comes in\nNobody swims",
        "no full stop here",
        "यह तालाब पिछले साल से बंद है और अब यहाँ कोई नहीं तैरता।",
        "",
    ],
)
def test_plain_writing_stays_as_it_is(text):
    prose = running_prose(text)
    assert (prose, prose.flags) == (text, ())


def test_prose_under_a_heading_of_references_is_judged():
    dated = "Lund, E. (2004) said so first. " + QUOTED
    for hidden in (QUOTED, SECOND, dated, QUOTED.replace(". ", " in 2020.\n")):
        assert words_of(f"{FIRST}\n\nReferences\n\n{hidden}") == f"{FIRST} {hidden}".split()


def test_every_position_maps_to_the_same_character_of_the_users_text():
    rng = random.Random(0)
    parts = [FIRST, SECOND, COVER, "- A point that is made.", *BETWEEN_PARAGRAPHS, *REFERENCES["MLA"], " ", "😀"]
    for _ in range(60):
        text = "".join(part + rng.choice(["\n", "\r\n\r\n", " "]) for part in rng.choices(parts, k=6))
        prose = running_prose(text)
        positions = list(map(prose.original_position, range(len(prose))))
        assert "".join(text[position] for position in positions) == prose
        assert list(map(prose.position_of, positions)) == list(range(len(prose)))
        assert len(prose) + sum(end - start for start, end in prose.left_out) == len(text)


@pytest.mark.parametrize("piece", ["Ab ", "A. ", "a\n", "“", "( ", "x. References: Lund, E. ", " ", "if ( "])
def test_time_grows_with_the_length_alone(piece):
    start = time.process_time()
    running_prose(f"{ESSAY}\n\nReferences\n{piece * (60_000 // len(piece))}")
    assert time.process_time() - start < 2


MIXED, HUMAN, MACHINE = (span_row(random.Random(1), authors)["text"] for authors in ("hhmmh", "hhhhh", "mmmm"))
LISTED = "\n\nReferences\n" + REFERENCES["MLA"][1]


@pytest.fixture(scope="module")
def model(span_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prose") / "model"
    calibrate(span_model, span_rows(120, seed=4), output=folder, threshold=0.5)
    return folder


def test_a_text_gets_the_answer_of_its_prose_with_offsets_in_the_users_text(model):
    title = "A Title\n\n"
    text = title + MIXED + LISTED
    plain, dressed = Detector.from_pretrained(model).predict([MIXED, text], spans=True, windows=True, explain=True)
    assert "left_out" not in plain
    assert [text[part["start"] : part["end"]] for part in dressed["left_out"]] == [title, LISTED]
    assert main_scores([dressed])[0].tolist() == pytest.approx(main_scores([plain])[0].tolist(), abs=1e-6)
    for key in ("spans", "explanation"):
        assert [(part["start"], part["end"]) for part in dressed[key]] == [
            (part["start"] + len(title), part["end"] + len(title)) for part in plain[key]
        ]
    assert "".join(text[window["start"] : window["end"]] for window in dressed["windows"]) == text


def test_what_is_mostly_left_out_can_be_flagged_and_is_never_cleared(model, tmp_path):
    quotation = f"\n\n> {MACHINE} {MACHINE}"
    texts = [HUMAN + f"\n\n> {MACHINE[:80]}", HUMAN + quotation, MIXED + quotation, quotation, "12 7 % 9 " * 12]
    answers = Detector.from_pretrained(model).predict(texts)
    assert [answer["heads"]["machine"]["label"] for answer in answers] == ["human", None, "machine", None, None]
    assert ["mostly_left_out" in answer["flags"] for answer in answers] == [False, True, True, False, False]
    assert all("no_prose" in answer["flags"] for answer in answers[3:])

    piped = pipeline("text-classification", model=str(model), trust_remote_code=True)(texts)
    assert [(answer["label"], answer.get("flags", [])) for answer in piped] == [
        (answer["heads"]["machine"]["label"], answer["flags"]) for answer in answers
    ]
    rows = write_jsonl(tmp_path / "rows.jsonl", [{"id": 0, "text": quotation}])
    run("submit", "machine", model, rows, output=tmp_path / "answers.jsonl")
    assert read_json(tmp_path / "answers.jsonl")["label"] == 0.5


def test_the_report_greys_out_what_was_left_out_and_says_how_much(model, tmp_path):
    text = MIXED + LISTED
    rows = write_jsonl(tmp_path / "rows.jsonl", [{"text": text}])
    for suffix in ("csv", "parquet", "xlsx", "html"):
        run("predict", model, rows, output=tmp_path / f"out.{suffix}")
    page = html.parse(tmp_path / "out.html").find(".//article")
    [shown] = page.find_class("text")
    assert shown.text_content() == text
    assert [part.text for part in shown.find_class("left-out")] == [LISTED]
    assert f"{len(LISTED) / len(text):.0%} of this text" in page.text_content()


@pytest.mark.parametrize("rows", [machine_rows(24), span_rows(24)], ids=["labels", "spans"])
def test_training_reads_only_the_prose(rows, backbone, tmp_path):
    title = "A Title\n\n"
    dressed = [row | {"text": title + row["text"] + LISTED} for row in rows]
    for row in dressed:
        if "spans" in row:
            row["spans"] = [{edge: span[edge] + len(title) for edge in span} for span in row["spans"]]
    options = {"model_name_or_path": backbone("roberta"), "max_steps": 2, "dev_file": machine_rows(8, seed=1)}
    for name, train_rows in (("plain", rows), ("dressed", dressed)):
        train("machine", train_file=train_rows, **options, output_dir=tmp_path / name)
    plain, other = ((tmp_path / name / "model.safetensors").read_bytes() for name in ("plain", "dressed"))
    assert plain == other
    assert read_json(tmp_path / "plain/config.json")["scope"] == read_json(tmp_path / "dressed/config.json")["scope"]


def test_a_stored_model_of_an_earlier_version_judges_only_prose(model, tmp_path):
    shutil.copytree(model, tmp_path / "old")
    config = read_json(model / "config.json") | {"format_version": 2}
    del config["prose_only"]
    write_json(tmp_path / "old" / "config.json", config)
    assert "left_out" in Detector.from_pretrained(tmp_path / "old").predict(HUMAN + LISTED)[0]
