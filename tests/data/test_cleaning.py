import json
import shutil
import time
import unicodedata
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import normalizers

from hf_detect import Detector
from hf_detect.data.cleaning import build_cleaner, normalizers_by_simplicity, rebuild_tokenizer, text_simplicity
from hf_detect.data.respelling import respelling_replacements
from hf_detect.inference.runtimes.tokenizer import ScoringTokenizer
from hf_detect.model.windows import encode, split_windows
from tests.support.backbones import decoder_tokenizer, roberta_tokenizer, xlm_roberta_tokenizer
from tests.support.commands import main_scores, run
from tests.support.rows import pan_rows, read_json, write_json

TWEET = "@Ana ¡Qué AÑO, pingu\u0308ino!\n#feliz2025 😀 don't see https://t.co/x 42"
UNDO = build_cleaner("whitespace", undo_evasion=True)
LEVELS = normalizers_by_simplicity(UNDO)
PLAIN = "The apple on a Bridge costs 5 coins, as I hope you see!"
LOOK_ALIKES = dict(zip("aceopsyxTBI", "асеорѕухТВІ", strict=True))


@pytest.mark.parametrize(
    ("cleaning", "text", "expected"),
    [
        ("whitespace", " One\r\n\r\ntwo\t\u00a0 _SEP_ three ", "One two _SEP_ three"),
        ("letters", TWEET, "qué año pingüino dont see"),
        ("tweet", TWEET, "@user ¡Qué AÑO, pingu\u0308ino! #feliz2025 😀 don't see http 42"),
    ],
)
def test_cleaning(cleaning, text, expected):
    assert build_cleaner(cleaning, undo_evasion=False).normalize_str(text) == expected


@given(st.randoms(use_true_random=False))
def test_any_mixture_of_evasions_is_undone(random):
    def evade(letter):
        wide = chr(ord(letter) + 0xFEE0) if letter != " " else "\u3000"
        greek = {"o": "ο", "T": "Τ"}.get(letter, letter)
        hidden = random.choice(["", "", "\u200b", "\u200d", "\u2060", "\u00ad", "\ufeff"])
        return random.choice([letter, wide, greek, LOOK_ALIKES.get(letter, letter)]) + hidden

    assert UNDO.normalize_str("".join(map(evade, PLAIN))) == PLAIN


@pytest.mark.parametrize(
    "text",
    [
        "Я купил iPhone с Android, а он сор и роса.",
        "Ο άνθρωπος και το iPhone, ΟΧΙ και ΝΑΙ.",
        "¿Qué año? El 1.º y la 2.ª… ¡pingüino!",
        "ОСА",
        "The U S A, the U.S.A. and N.A.S.A., e.g. a.k.a.",
        "Choose a b c, or A B C D E. The answers are a c d b a.",
        "Am I a fan? u r a star. x y z, a x b, 1 2 3 4 5.",
        "mp3 mp3s 1st 2nd 5th 4x4 b2b covid19 h1n1 H5N1 i18n k8s w3c H1B sha1 utf8 win10 s01e03 1e5 1on1 gr8 l8r",
        "At 5pm, 10km in 5min: 53x faster on a Galaxy a55, for 7days and 1million. CH3OH, K3V, A380s.",
        "9f8e7d1c a1b3c4d5e0 e3b0c44298fc1c149afbf4c8996fb924 #f0f #0ff 550e8400-e29b-41d4-a716-446655440000",
        "$5.99, $5off, £10m, 5.50eur, 455 and 5318008.",
        "See t.co/a1b3x?k=s1t3, or write to b0b@example.org or @j0hn.",
        "中 文 字 符 号",
    ],
)
def test_real_text_is_left_intact(text):
    assert UNDO.normalize_str(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("so s t u p i d!", "so stupid!"),
        ("S T U P I D, s.t.u.p.i.d, s-t-u-p-i-d, s  t  u  p  i  d", "STUPID, stupid, stupid, stupid"),
        ("you are a l o s e r and a n n o y i n g", "you are a loser and annoying"),
        ("g o   t o   h e l l ,   n o w", "go to hell , now"),
        ("y o u a r e a n i d i o t", "you are an idiot"),
        ("I h a t e y o u", "I hate you"),
        ("the y o u n g  t h e r a p i s t", "the young therapist"),
        ("ты д у р а к", "ты дурак"),
        ("s\u200b t u р ｉ d", "stupid"),
        ("5tup1d", "stupid"),
        ("y0u 4r3 4n 1d107", "you are an idiot"),
        ("k1ll, ki11, k111, ug1y 1oser, fr13nd", "kill, kill, kill, ugly loser, friend"),
        ("5H17, Y0U 5TUP1D F00L", "SHIT, YOU STUPID FOOL"),
        ("my 2nd mp3 is g4rb4g3 at $5 or 100 in 4x4s", "my 2nd mp3 is garbage at $5 or 100 in 4x4s"),
    ],
)
def test_respelling_is_undone(text, expected):
    assert UNDO.normalize_str(text) == expected
    assert build_cleaner("whitespace", undo_evasion=False).normalize_str(text) == " ".join(text.split())


@pytest.mark.parametrize("unit", ["a ", "a b c ", "s t u  a b ", "a1", "1", "y0u 4r3 "])
def test_the_time_is_linear_in_the_text(unit):
    def seconds(length):
        start = time.process_time()
        UNDO.normalize_str(unit * (length // len(unit)))
        return time.process_time() - start

    assert seconds(16_000) < 60 * seconds(1000)


def test_a_model_gives_respelt_words_the_scores_of_the_plain_ones(pan_model):
    texts = ["the apple on the bridge", "the a p p l e on the b r i d g e", "th3 4ppl3 0n th3 br1dg3"]
    plain, *respelt = main_scores(Detector.from_pretrained(pan_model).predict(texts)).tolist()
    assert respelt == [pytest.approx(plain, abs=1e-6)] * 2


def test_the_setting_is_saved_with_the_model(pan_model, pan_flags, tmp_path):
    evasive = "\u200b".join(LOOK_ALIKES.get(letter, letter) for letter in PLAIN)
    run("train", "pan", **pan_flags, output_dir=tmp_path, undo_evasion=False)
    for model, same in ((pan_model, True), (tmp_path, False)):
        detector = Detector.from_pretrained(model)
        assert (detector.predict(PLAIN) == detector.predict(evasive)) is same


@pytest.mark.parametrize("build", [roberta_tokenizer, xlm_roberta_tokenizer, decoder_tokenizer])
@pytest.mark.parametrize("cleaning", ["whitespace", "tweet", "letters"])
def test_saved_cleaning_gives_the_tokens_of_training_and_windows_tile_the_text(build, cleaning):
    cleaner = build_cleaner(cleaning, undo_evasion=True)
    saved, plain = rebuild_tokenizer(build(), 16, cleaner), rebuild_tokenizer(build(), 16)
    fragments = st.sampled_from(
        ["\n", " ", "\u200b", "<s>", "<pad>", "İ", "ｆ", "а", "@a", "😀", "e\u0301", "apple ", "y o u ", "5tup1d"]
    )

    @given(st.lists(fragments | st.text(max_size=5), max_size=30).map("".join))
    def check(text):
        expected = plain(cleaner.normalize_str(text), add_special_tokens=False, verbose=False)["input_ids"]
        assert saved(text, add_special_tokens=False, verbose=False)["input_ids"] == expected
        (windows,) = split_windows([text], saved, 16)
        assert sum(len(window.token_ids) - saved.num_special_tokens_to_add() for window in windows) == len(expected)
        assert "".join(text[window.start : window.end] for window in windows) == (text if expected else "")

    check()


@pytest.mark.parametrize("build", [roberta_tokenizer, xlm_roberta_tokenizer, decoder_tokenizer])
@pytest.mark.parametrize("cleaning", ["whitespace", "lowercase", "tweet", "letters"])
def test_skipping_idle_steps_changes_no_token_and_no_offset(build, cleaning):
    saved = rebuild_tokenizer(build(), 16, build_cleaner(cleaning, undo_evasion=True))
    quick = ScoringTokenizer.of(deepcopy(saved))
    words = st.sampled_from(
        ["Apple", "a", "http://a.b", "@a", "#a", "1, 2", " ", "\t", "\u200b", "é", "e\u0301", "аpple", "ｆ"]
    )
    texts = st.lists(words, max_size=8).map(" ".join) | st.text(max_size=6)

    @given(st.lists(texts, max_size=4) | st.lists(st.tuples(texts, texts), max_size=2))
    def check(inputs):
        ours, theirs = (
            [(encoding.ids, encoding.offsets) for encoding in encode(tokenizer, inputs)] for tokenizer in (quick, saved)
        )
        assert ours == theirs

    check()


@given(st.text("stuaoé015 ._\t\u00ad'", max_size=14) | st.lists(st.sampled_from("stuo1 ")).map(" ".join))
def test_the_steps_for_respelling_are_only_skipped_where_they_do_nothing(text):
    assert LEVELS[text_simplicity(text)].normalize_str(text) == UNDO.normalize_str(text)


def test_no_letter_that_passes_for_plain_is_replaced():
    letters = (chr(code) for code in range(0x80, 0x20000) if not 0xD800 <= code < 0xE000)
    changing = [
        letter
        for letter in letters
        if not letter.isalpha() or unicodedata.decomposition(letter) or ord(letter) < 0x2200
    ]
    text = "".join(
        f"x{letter}x " for letter in changing if text_simplicity(letter) and unicodedata.category(letter) != "Cn"
    )
    assert LEVELS[1].normalize_str(text) == UNDO.normalize_str(text)
    assert list(map(len, LEVELS[1:])) == [4 + len(respelling_replacements()), 4, 0]


def test_a_tokenizer_whose_normalizer_is_an_empty_sequence_can_score():
    tokenizer = roberta_tokenizer()
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence([])
    texts = ["the  apple", "the river", "аpple"]
    expected = [encoding.ids for encoding in encode(tokenizer, texts)]
    assert [encoding.ids for encoding in encode(ScoringTokenizer.of(deepcopy(tokenizer)), texts)] == expected


def test_a_model_without_the_steps_for_respelling_keeps_its_scores_until_it_is_trained(
    pan_model, trainer_for, tmp_path
):
    old = shutil.copytree(pan_model, tmp_path / "old")
    config = read_json(old / "config.json")
    del config["undo_respelling"]
    write_json(old / "config.json", config)
    tokenizer = read_json(old / "tokenizer.json")
    cleaner = build_cleaner(config["cleaning"], undo_evasion=True, undo_respelling=False)
    tokenizer["normalizer"]["normalizers"][0] = json.loads(cleaner.__getstate__())
    write_json(old / "tokenizer.json", tokenizer)

    rows = [{"text": "the b r i d g e"}, {"text": "the bridge"}]
    scores = main_scores(Detector.from_pretrained(old).predict(rows))
    assert not scores[0].allclose(scores[1])
    evaluating = trainer_for(model=old, train_dataset=None, eval_dataset=None)
    assert evaluating.processing_class(rows[0]["text"]) != evaluating.processing_class(rows[1]["text"])
    training = trainer_for(model=old, train_dataset=pan_rows(12), eval_dataset=pan_rows(12, seed=1))
    assert training.processing_class(rows[0]["text"]) == training.processing_class(rows[1]["text"])
