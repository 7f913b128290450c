"""What a generator is asked. The prompts vary, so that a detector cannot learn the habits of one."""

import re
from collections.abc import Mapping
from random import Random

from ...data.io.reader import Data, read_examples
from ...data.io.rows import Row, is_blank, normalize_name
from ...errors import InputError, quoted_list
from ...model.texts import WORD, count_words
from ..clients.base import Request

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
OWN_FIELDS = ("genre", "words", "topic", "keywords", "text")
FIELD = re.compile(r"\{(\w[\w ]*)\}")
SAME_LANGUAGE = "\n\nWrite in the language of the words that I gave you."
TOPIC_WORDS, CONTEXT_WORDS, KEYWORDS = 25, 150, 6
TEMPERATURES = (0.6, 0.9)
# Models fall short of the length that they are asked for, and cutting is cheaper than asking again.
SURPLUS = 1.2
BYTES_PER_TOKEN = 4.3


def read_prompts(data: Data, row: Row) -> Prompts:
    """The user's replace ours of the same `kind`. `row` has the columns that they may name."""
    own: dict[str, list[str]] = {}
    for item in (item for item in read_examples(data, ["prompt", "text"]) if item.text.strip()):
        kind = "anew" if is_blank(cell := item.row.get("kind")) else normalize_name(str(cell))
        if kind not in PROMPTS:
            raise item.row.error(f"the kind is {quoted_list([cell])}. Use one of {quoted_list(PROMPTS)}.")
        if unknown := [
            name for name in FIELD.findall(item.text) if normalize_name(name) not in OWN_FIELDS and not row.column(name)
        ]:
            raise item.row.error(
                f"{quoted_list(unknown)} is no column of the texts, nor one of {quoted_list(OWN_FIELDS)}."
            )
        if kind != "anew" and "text" not in map(normalize_name, FIELD.findall(item.text)):
            raise item.row.error(f"a prompt of the kind {kind!r} needs {{text}}.")
        own.setdefault(kind, []).append(item.text)
    if not own:
        raise InputError(f"{data} has no prompt. Write one in each row, or leave out --prompts.")
    return {**PROMPTS, **own}


def _words_of(text: str, part: slice) -> str:
    words = list(WORD.finditer(text))[part]
    return " ".join(text[words[0].start() : words[-1].end()].split()) if words else ""


def request_for(
    prompts: Prompts, kind: str, text: str, like: str, row: Row, genre: str, language: str | None, random: Random
) -> Request:
    """A request about `text`, for an answer as long as `like`."""
    text = _words_of(text, slice(-CONTEXT_WORDS, None)) if kind == "continued" else text
    longest = sorted(dict.fromkeys(re.findall(r"[^\W\d_]{1,20}", text.lower())), key=len)[-3 * KEYWORDS :]
    values = {
        "genre": genre,
        "words": str(max(10, round(int(SURPLUS * count_words(like)), -1))),
        "topic": _words_of(text, slice(TOPIC_WORDS)),
        "keywords": ", ".join(random.sample(longest, min(KEYWORDS, len(longest)))),
        "text": text,
    }

    def value(found: re.Match) -> str:
        return (
            values[name]
            if (name := normalize_name(found[1])) in values
            else ""
            if is_blank(cell := row.get(name))
            else str(cell)
        )

    prompt = FIELD.sub(value, template := random.choice(prompts[kind]))
    prompt += SAME_LANGUAGE * (language not in ("en", None) and template in PROMPTS[kind])
    opening = {"anew": values["topic"], "continued": text}.get(kind, prompt + "\n\n")
    tokens = int(SURPLUS * len(like.encode()) / BYTES_PER_TOKEN) + 24
    return Request(prompt, opening, tokens, round(random.uniform(*TEMPERATURES), 2), random.getrandbits(32))
