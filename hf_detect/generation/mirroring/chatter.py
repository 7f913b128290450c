"""Finding and removing what a chat model adds to the text that it was asked for. Only English phrases are known."""

import re

CHAT_MARKUP = re.compile(
    r"<\|im_start\|>\w*|<\|[\w-]{1,40}\|>|</?s>|\[/?INST\]|<(start|end)_of_turn>"
    r"|^```.*$|\A\s*assistant:",
    re.M | re.I,
)
REFUSAL = re.compile(
    r"\bas an? (ai\b|artificial intelligence|(large )?language model)"
    r"|\bi('m| am) (just )?an? (ai\b|(large )?language model)"
    r"|\bi ?(can'?t|cannot|can not|won't|will not|('m|am) (unable|not able) to) "
    r"(help (you )?with|assist|comply|fulfill?"
    r"|(do|write|provide|create|generate|continue) (that|this|such|an?|content))"
    r"|\bi (must|have to) decline",
    re.I,
)
REFUSAL_CHARACTERS = 200
HANDING_OVER = r"(here('s| is| are)|below is|i('d| would) be (happy|glad) to|i('ll| will| can) (write|help))"
PREAMBLE = re.compile(
    rf"\A((sure( thing)?|certainly|of course|okay|absolutely|alright)(!\s*(?=\n)|[!,.]\s*(?={HANDING_OVER}))"
    rf"|(sure|certainly|of course)!|{HANDING_OVER}[^\n:]{{0,200}}(:|[.!] *\n)|[^\n]{{0,160}}: *\n)\s*",
    re.I,
)
ASIDE = re.compile(
    r"\W*(i hope (this|that|it) (helps|meets|is what)|hope (this|that) helps|(please )?let me know if|feel free to"
    r"|would you like me|(note|word count):|\d+ words\W*$|(title|subject|topic):)|\[[^\]]*\]\W*$",
    re.I,
)
HEADING = re.compile(r"#{1,6} .*|\*\*[^*]+\*\*:?|[-*_=]{3,}")
# Each pattern with its replacement. A pattern that the human text has too is left alone.
MARKDOWN = {
    re.compile(r"^[ \t]*([-*•>]|\d{1,2}[.)]) +", re.M): "",
    re.compile(r"\ADear [^\n,]{1,40}[,:]\s*(I hope this \w+ finds you well[.!] *)?", re.I): "",
    re.compile(r"\*\*|__"): "",
    re.compile(r"(?<![\w*])\*(\w[^*\n]{0,200})\*(?![\w*])"): r"\1",
    re.compile("`"): "",
    re.compile("[\U0001f300-\U0001faff\u2600-\u27bf\ufe0f]"): "",
}
# Up to a quotation mark that ends a line, past any quotations within. Whatever follows is about the text.
QUOTED = re.compile(r'["“](?P<text>(?:[^"“”]|(?<=\s)["“][^"“”]*+["”])*+)(["”] *(\n|\Z)|\Z)')
LONGEST_TITLE = 100
PLACEHOLDER = re.compile(r"\[[^\W\d][^\]]{0,40}\]")


def _unquoted(text: str) -> str:
    """Return what is inside the quotation that the text starts with, if any. A short one before more is a title."""
    match = QUOTED.match(text)
    if match is None:
        return text
    rest = text[match.end() :].strip()
    if rest and len(match["text"]) <= LONGEST_TITLE:
        return _unquoted(rest)
    return match["text"].strip()


def has_placeholder(sentence: str, original: str) -> bool:
    """Return whether a sentence has a placeholder such as [Your Name], while the human text has none."""
    return bool(PLACEHOLDER.search(sentence)) and not PLACEHOLDER.search(original)


def is_refusal(answer: str) -> bool:
    """Return whether the start of an answer reads like a refusal."""
    return bool(REFUSAL.search(answer[:REFUSAL_CHARACTERS].replace("’", "'")))


def bare_text(answer: str, original: str) -> str:
    """Return the answer without chat markup, preamble, asides, headings, and Markdown that the human text lacks."""
    text = CHAT_MARKUP.sub("", answer).strip()
    while preamble := PREAMBLE.match(text.replace("’", "'")):
        text = text[preamble.end() :]
    lines = [line.strip() for line in text.splitlines()]
    lines = [line for line in lines if not ASIDE.match(line) and not HEADING.fullmatch(line)]
    text = _unquoted("\n".join(lines).strip())
    for pattern, replacement in MARKDOWN.items():
        if not pattern.search(original):
            text = pattern.sub(replacement, text)
    return text.strip()
