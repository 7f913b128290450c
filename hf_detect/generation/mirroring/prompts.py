"""What a generator is asked. The prompts vary, so that a detector cannot learn the habits of one."""

import re
from collections.abc import Mapping
from random import Random

from ...data.io.reader import Data, Example, read_examples
from ...data.io.rows import Row, is_blank, normalize_name
from ...errors import InputError, quoted_list
from ...model.texts import WORD, count_words
from ..clients.base import Request

# The templates for each kind of prompt.
Prompts = Mapping[str, list[str]]

# A small model takes a topic in quotation marks for a message, and replies to it.
PROMPTS: Prompts = {
    "anew": [
        "Write a {genre} of about {words} words that begins like this, but in your own words: {topic}",
        "Notes: {topic}... ({keywords})\n\nWrite a {genre} of about {words} words based on these notes.",
        "Topic: {topic}...\n\nWrite a {genre} on this topic, in the first person and about {words} words.",
        "You are writing a {genre} of about {words} words. Its main point is: {topic}...\n\nWrite the full {genre}.",
        "Expand this idea into a {genre} of about {words} words, in plain language: {topic}...",
    ],
    "continued": [
        'Here is the start of a {genre}:\n\n"{text}"\n\nWrite the next {words} words, and nothing else.',
        'Continue this {genre} in the same style for about {words} words, without repeating it:\n\n"{text}"',
    ],
    "polished": [
        'Polish this {genre} so that it reads well. Keep its meaning and length, and give only the result:\n\n"{text}"',
        'Rewrite this {genre} more clearly and fluently, in about {words} words:\n\n"{text}"',
    ],
    "humanized": [
        'Rewrite this {genre} as a person would write it, at the same length. Give only the result:\n\n"{text}"',
        'Make this {genre} sound natural and less like a machine, in about {words} words:\n\n"{text}"',
    ],
}
# What a prompt may name in braces, beside the columns of the texts.
BUILT_IN_FIELDS = ("genre", "words", "topic", "keywords", "text")
FIELD = re.compile(r"\{(\w[\w ]*)\}")
SAME_LANGUAGE = "\n\nWrite in the language of the words that I gave you."
TOPIC_WORDS = 25
CONTEXT_WORDS = 150
KEYWORDS = 6
TEMPERATURES = (0.6, 0.9)
# Models fall short of the length that they are asked for, and cutting is cheaper than asking again.
SURPLUS = 1.2
BYTES_PER_TOKEN = 4.3


def read_prompts(data: Data, row: Row) -> Prompts:
    """Return the built-in prompts, with those of each `kind` that the user's file has replaced by the file's.

    Args:
        row: A row of the human texts, whose columns the prompts may name.
    """
    given: dict[str, list[str]] = {}
    for example in read_examples(data, ["prompt", "text"]):
        if example.text.strip():
            kind = _kind_of(example.row)
            _check_fields(example, kind, row)
            given.setdefault(kind, []).append(example.text)
    if not given:
        raise InputError(f"{data} has no prompt. Write one in each row, or leave out --prompts.")
    return {**PROMPTS, **given}


def _kind_of(prompt_row: Row) -> str:
    cell = prompt_row.get("kind")
    kind = "anew" if is_blank(cell) else normalize_name(str(cell))
    if kind not in PROMPTS:
        raise prompt_row.error(f"the kind is {quoted_list([cell])}. Use one of {quoted_list(PROMPTS)}.")
    return kind


def _check_fields(prompt: Example, kind: str, text_row: Row) -> None:
    """Raise an `InputError` if a prompt names a field that cannot be filled, or lacks one that its kind needs."""
    fields = FIELD.findall(prompt.text)
    unknown = [name for name in fields if normalize_name(name) not in BUILT_IN_FIELDS and not text_row.column(name)]
    if unknown:
        raise prompt.row.error(
            f"{quoted_list(unknown)} is no column of the texts, nor one of {quoted_list(BUILT_IN_FIELDS)}."
        )
    if kind != "anew" and "text" not in map(normalize_name, fields):
        raise prompt.row.error(f"a prompt of the kind {kind!r} needs {{text}}.")


def _words_of(text: str, part: slice) -> str:
    """Return the stretch of the text that holds this slice of its words, with single spaces."""
    words = list(WORD.finditer(text))[part]
    return " ".join(text[words[0].start() : words[-1].end()].split()) if words else ""


def _keywords(text: str, random: Random) -> str:
    """Return a random sample of the text's longest words."""
    words = dict.fromkeys(re.findall(r"[^\W\d_]{1,20}", text.lower()))
    longest = sorted(words, key=len)[-3 * KEYWORDS :]
    return ", ".join(random.sample(longest, min(KEYWORDS, len(longest))))


def _fill(template: str, values: Mapping[str, str], row: Row) -> str:
    """Return the template with each field replaced by its value, or else by the row's cell of that name."""

    def value_of(field: re.Match) -> str:
        name = normalize_name(field[1])
        if name in values:
            return values[name]
        cell = row.get(name)
        return "" if is_blank(cell) else str(cell)

    return FIELD.sub(value_of, template)


def request_for(
    prompts: Prompts, kind: str, text: str, like: str, row: Row, genre: str, language: str | None, random: Random
) -> Request:
    """Return a request about `text`, from a random prompt of this kind, for an answer as long as `like`.

    The request is the key of a cached answer, so a change to a prompt or to the order of the draws from `random`
    makes users pay for their answers again.
    """
    if kind == "continued":
        text = _words_of(text, slice(-CONTEXT_WORDS, None))
    values = {
        "genre": genre,
        "words": str(max(10, round(int(SURPLUS * count_words(like)), -1))),
        "topic": _words_of(text, slice(TOPIC_WORDS)),
        "keywords": _keywords(text, random),
        "text": text,
    }
    template = random.choice(prompts[kind])
    prompt = _fill(template, values, row)
    is_built_in = template in PROMPTS[kind]
    if is_built_in and language not in ("en", None):
        prompt += SAME_LANGUAGE
    if kind == "anew":
        opening = values["topic"]
    elif kind == "continued":
        opening = text
    else:
        opening = prompt + "\n\n"
    tokens = int(SURPLUS * len(like.encode()) / BYTES_PER_TOKEN) + 24
    temperature = round(random.uniform(*TEMPERATURES), 2)
    return Request(prompt, opening, tokens, temperature, draw=random.getrandbits(32))
