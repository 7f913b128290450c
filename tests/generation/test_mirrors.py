"""What mirrors are like. All texts here are model-written."""

import re
from collections import Counter
from itertools import chain, repeat
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from tokenizers import decoders
from transformers import AutoModelForCausalLM, AutoTokenizer

import hf_detect
from hf_detect import train
from hf_detect.generation.mirroring.kinds import split_long_text
from hf_detect.generation.mirroring.layout import laid_out_like
from tests.support.fake_endpoint import HUMAN_WORDS, MACHINE_WORDS, human_rows, obedient, prose
from tests.support.rows import write_csv

ONE = [{"text": prose(Random(0), HUMAN_WORDS, 40)}]
GOOD = prose(Random(1), MACHINE_WORDS, 60)
SPANISH = (
    "Mi bicicleta se rompió cerca de la tienda y tuvimos que volver a casa andando bajo la lluvia. Mi madre se enfadó "
    "mucho con nosotros porque llegamos muy tarde. Al día siguiente mi abuelo la arregló en el patio de su casa."
)


def test_each_text_stays_as_it_is_and_each_generator_mirrors_it(mirror, endpoint):
    rows = [row | {"Class": "9b", "label": "essay"} for row in human_rows(3)]
    rows += [rows[0] | {"id": "twin", "group": "g"}, rows[0] | {"id": "blank", "text": " "}]
    done = mirror("--generator", "other", rows=rows, genre="school essay")
    assert [(row["id"], row["text"]) for row in done.rows if not row["label"]] == [(r["id"], r["text"]) for r in rows]
    assert [(row["label"], row["model"]) for row in done.rows[:3]] == [(0, "human"), (1, "other"), (1, "writer")]
    assert list(Counter(row["group"] for row in done.rows).values()) == [3, 3, 3, 3, 1]
    assert {(row["Class"], row["original_label"]) for row in done.rows} == {("9b", "essay")}
    assert len({row["id"] for row in done.rows}) == 13
    assert done.figures == {"human_texts": 5, "mirrors": 8, "given_up": 0, "requests": 6}
    assert "'blank'" in done.err
    assert all("school essay" in request.json["messages"][0]["content"] for request in endpoint.requests)


def test_only_the_prose_of_a_text_is_mirrored(mirror, endpoint):
    done = mirror(rows=[{"text": f"A Title\n\n{ONE[0]['text']}\n\nLund, Erik. Water for All. Harbour Books, 2004."}])
    assert done.rows[0]["text"] == ONE[0]["text"]
    assert "Lund" not in str([request.json for request in endpoint.requests])


def test_neither_length_nor_layout_tells_and_prompts_vary(mirror, endpoint):
    endpoint.answer = lambda prompt: "# Title\n\n" + (obedient(prompt) + " " + GOOD).replace(". ", ".\n\n")
    rows = [
        row | {"text": " " * (n % 2) + row["text"].replace(". ", ".  ", n % 4).replace(" ", "\n", n % 3)}
        for n, row in enumerate(human_rows(60))
    ]
    made = mirror(rows=rows).rows
    for measure in (len, lambda text: len(text.split())):
        assert roc_auc_score([row["label"] for row in made], [measure(row["text"]) for row in made]) == pytest.approx(
            0.5, abs=0.1
        )
    for human, machine in zip(made[::2], made[1::2], strict=True):
        first, second = (sorted(re.findall(r"^ |\s\s+|\n", row["text"])) for row in (human, machine))
        assert first == second
    assert len({request.json["messages"][0]["content"][:20] for request in endpoint.requests}) > 3
    assert len({request.json["temperature"] for request in endpoint.requests}) > 10


@pytest.mark.parametrize(
    "dressed",
    [
        "Sure! Here is the essay you asked for:\n\n{}",
        "Certainly, here's a text on that topic.\n{}",
        "<think>The user wants an essay.</think>\n**A Journey**\n\n{}<|im_end|>",
        'Here’s my version: "{}"',
        "Title: A Journey\n```text\n{}\n```\nLet me know if you would like changes!",
        "<|im_start|>assistant\n- {}\n\n[Your Name]",
        '"A Journey"\n\n"Dear reader,\n\n{}"\n\nThis version is "clearer" than the first.',
        "We went to [name of the place] with them. {}",
    ],
)
def test_what_a_chat_puts_around_a_text_goes(dressed, mirror, endpoint, tmp_path):
    endpoint.answer = lambda _: GOOD
    plain = mirror(rows=ONE).rows
    assert GOOD.startswith(plain[1]["text"])
    endpoint.answer = lambda _: dressed.format(plain[1]["text"].replace("valuable", "**valuable**"))
    assert mirror(rows=ONE, cache=tmp_path / "other").rows == plain


@pytest.mark.parametrize(
    "start", ["I can't believe how good it is.", "Of course, we went.", "Here is my home.", '"Go," I said.']
)
def test_a_text_that_only_starts_like_chatter_stays(start, mirror, endpoint):
    endpoint.answer = lambda _: f"{start} {GOOD}"
    assert mirror(rows=ONE).rows[1]["text"].startswith(start)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (f"I’m sorry, but I can’t help with that. {GOOD}", "refusal"),
        ("The journey offers insights to us all. " * 9, "loop"),
        ("the journey of " * 20, "loop"),
        (ONE[0]["text"].replace("bike", "cycle", 1), "near copy"),
        ("", "empty"),
        (None, "empty"),
        ("A journey.", "too short"),
        (" ".join(Random(2).choices(MACHINE_WORDS, k=200)), "too long"),
        (SPANISH, "other language"),
    ],
)
def test_an_answer_that_would_give_itself_away_is_counted_and_asked_anew(bad, reason, mirror, endpoint, tmp_path):
    answers = chain([bad], repeat(GOOD))
    endpoint.answer = lambda _: next(answers)
    done = mirror(rows=ONE)
    assert GOOD.startswith(done.rows[1]["text"])
    assert done.figures == {"human_texts": 1, "mirrors": 1, "given_up": 0, "requests": 2, f"dropped: {reason}": 1}
    endpoint.answer = lambda _: bad
    assert f"{reason} (3)" in mirror(rows=ONE, cache=tmp_path / "other", status=2).err


def test_a_short_answer_is_continued(mirror, endpoint):
    start = prose(Random(3), MACHINE_WORDS, 14)
    answers = iter([start, GOOD])
    endpoint.answer = lambda _: next(answers)
    text = mirror(rows=ONE).rows[1]["text"]
    assert f"{start} {GOOD}".startswith(text) and len(text) > len(start)


def test_another_language_is_asked_for(mirror, endpoint):
    assert "other language" in mirror(rows=[{"text": SPANISH}], status=2).err
    assert "in the language of" in endpoint.requests[0].json["messages"][0]["content"]


@pytest.mark.parametrize("task", ["machine", "pan"])
def test_every_kind_has_true_spans_and_labels_and_trains(task, mirror, backbone, tmp_path):
    kinds = ["continued", "polished", "mixed", "humanized"]
    made = mirror(rows=human_rows(8), kinds=kinds, task=task).rows
    humans = {row["group"]: row["text"] for row in made if row["kind"] == "human"}
    labels = {"human": 0, "polished": 1, "humanized": 2, "continued": 3, "mixed": 4}
    assert {row["kind"]: row["label"] for row in made} == {
        kind: label if task == "pan" else min(label, 1) for kind, label in labels.items()
    }
    for row in (row for row in made if row["kind"] != "polished"):
        edges = [0, *(edge for span in row["spans"] for edge in span.values()), None]
        pieces = [row["text"][start:end] for start, end in zip(edges, edges[1:], strict=False)]
        assert all(piece in humans[row["group"]] for piece in pieces[::2])
        assert all(set(re.findall(r"\w+", piece.lower())) <= set(MACHINE_WORDS) for piece in pieces[1::2])
        authors = "".join("hm"[at % 2] for at, piece in enumerate(pieces) if piece)
        assert re.fullmatch(
            {"human": "h", "humanized": "m", "continued": "hm", "mixed": "[hm]{3,5}"}[row["kind"]], authors
        )
    mirror(rows=human_rows(8), kinds=kinds, task=task, output=(sheet := tmp_path / "out.csv"))
    detector = train(
        task, train_file=sheet, model_name_or_path=backbone("roberta"), max_steps=1, output_dir=tmp_path / "model"
    )
    assert task == "pan" or detector.predict("One. Two.", spans=True)[0]["spans"]


def test_what_cannot_be_mirrored_honestly_is_refused(mirror):
    assert "no class for 'anew'" in mirror(kinds="anew", task="pan", status=2).err
    assert "means a machine" in mirror(rows=[ONE[0] | {"label": 1}], status=2).err
    assert "--kinds" in mirror(kinds="edited", status=2).err


def test_a_users_prompts_may_name_columns(mirror, endpoint, tmp_path):
    (file := tmp_path / "prompts.txt").write_text("\nAnswer {Task} in {words} words, as {}.\n")
    mirror(rows=[ONE[0] | {"task": "{topic} B"}], prompts=file)
    assert re.fullmatch(
        r"Answer \{topic\} B in \d0 words, as \{\}\.", endpoint.requests[0].json["messages"][0]["content"]
    )
    assert "'Task' is no column" in mirror(rows=ONE, prompts=file, status=2).err
    sheet = write_csv(tmp_path / "prompts.csv", [{"Kind": "Polished", "Prompt": "Make it better."}])
    assert "needs {text}" in mirror(rows=ONE, prompts=sheet, status=2).err


@pytest.mark.parametrize("has_chat", [False, True])
def test_a_local_model_writes_in_batches_beside_an_endpoint(has_chat, mirror, backbone, tmp_path):
    source = backbone("gemma2", max_position_embeddings=1024, num_hidden_layers=1)
    tokenizer, model = AutoTokenizer.from_pretrained(source), AutoModelForCausalLM.from_pretrained(source)
    tokenizer.backend_tokenizer.decoder = decoders.ByteLevel()
    tokenizer.chat_template = "{{ messages[0].content }}\n" if has_chat else None
    words = {tokenizer(f" {word}").input_ids[-1] for word in ("apple", "river", "stone", "green", "the", "paper", ".")}
    model.generation_config.suppress_tokens = sorted(set(range(len(tokenizer))) - words)
    for part in (tokenizer, model):
        part.save_pretrained(folder := tmp_path / "local")
    flags = {"rows": [{"text": row["text"][:200]} for row in human_rows(5)], "generator": ["writer", f"local:{folder}"]}
    first = mirror(**flags, concurrency=3)
    written = [row["text"] for row in first.rows if row["model"] == str(folder)]
    assert len(set(written)) == len(written) > 2
    assert set(re.findall(r"\w+", " ".join(written))) <= {"apple", "river", "stone", "green", "the", "paper"}
    again = mirror(**flags)
    assert (again.rows, again.figures["requests"]) == (first.rows, 0)
    assert "cannot write" in mirror(generator=backbone("roberta"), endpoint=None, status=2).err


@given(st.integers(900, 5000), st.booleans())
def test_a_long_text_is_cut_into_parts_that_lose_nothing(count, has_sentences):
    text = prose(Random(count), HUMAN_WORDS, count)
    parts = split_long_text(text := text if has_sentences else text.replace(".", ""))
    assert " ".join(parts) == text
    assert all(400 < len(part.split()) <= 1100 and part.endswith(".") == has_sentences for part in parts)


@given(st.text("ab .\n’", min_size=1).filter(str.strip), st.lists(st.sampled_from(["It's one.", "Two"]), min_size=1))
def test_layout_changes_no_word(passage, sentences):
    laid_out = laid_out_like(sentences, passage.strip(), passage, "en")
    assert re.findall(r"\w+", laid_out) == re.findall(r"\w+", " ".join(sentences))
    assert laid_out[-1].isalnum() == passage.strip()[-1].isalnum()
    assert "’" not in laid_out or "’" in passage


def test_the_function_takes_rows_in_memory_and_gives_the_commands_rows(mirror, endpoint, tmp_path):
    made = hf_detect.mirror(human_rows(6), generator="writer", endpoint=endpoint.url, cache=tmp_path)
    assert made.rows == mirror().rows and made.figures["mirrors"] == 6
    with pytest.raises(hf_detect.InputError, match="unknown setting 'generators'"):
        hf_detect.mirror(human_rows(6), generators="writer")
