import unicodedata
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import normalizers

from hf_detect import Detector
from hf_detect.data.cleaning import build_cleaner, normalizers_by_simplicity, rebuild_tokenizer, text_simplicity
from hf_detect.inference.runtimes.tokenizer import ScoringTokenizer
from hf_detect.model.windows import encode, split_windows
from tests.support.backbones import decoder_tokenizer, roberta_tokenizer, xlm_roberta_tokenizer
from tests.support.commands import run

TWEET = "@Ana ¡Qué AÑO, pingu\u0308ino!\n#feliz2025 😀 don't see https://t.co/x 42"
UNDO = build_cleaner("whitespace", undo_evasion=True)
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
    ],
)
def test_real_text_is_left_intact(text):
    assert UNDO.normalize_str(text) == text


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
    fragments = st.sampled_from(["\n", " ", "\u200b", "<s>", "<pad>", "İ", "ｆ", "а", "@a", "😀", "e\u0301", "apple "])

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
    assert normalizers_by_simplicity(UNDO)[1].normalize_str(text) == UNDO.normalize_str(text)
    assert len(normalizers_by_simplicity(UNDO)[1]) == 4 and len(normalizers_by_simplicity(UNDO)[2]) == 0


def test_a_tokenizer_whose_normalizer_is_an_empty_sequence_can_score():
    tokenizer = roberta_tokenizer()
    tokenizer.backend_tokenizer.normalizer = normalizers.Sequence([])
    texts = ["the  apple", "the river", "аpple"]
    expected = [encoding.ids for encoding in encode(tokenizer, texts)]
    assert [encoding.ids for encoding in encode(ScoringTokenizer.of(deepcopy(tokenizer)), texts)] == expected
