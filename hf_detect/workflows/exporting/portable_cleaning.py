"""Our cleaning without the parts of Oniguruma's syntax that JavaScript lacks, so that transformers.js can load it."""

import re

from ...data.cleaning import NormalizerState

# Marks where a match starts, in place of \G and \K. No text has one, since invisible characters have been removed.
START = "\u2061"
# A lookbehind must be bounded. A longer run of spaced-out letters is joined only this far.
MAX_SPACED_LETTERS = 500
SPACED_RUN = re.compile(
    r"\(\?:\\G\(\?!\\A\)\|(?P<start>.*)\)(?P<letter>\[[^]]*])\\K(?P<gap>.*?)(?P<ahead>\(\?=.*)", re.DOTALL
)
CASE_SENSITIVE_EXCEPTION = re.compile(r"\|\(\?-i:([^()]*)\)\)\\b\)\)")


def _without_flags(pattern: str) -> str:
    """Return an equivalent pattern whose only inline flag is `(?i:...)`."""
    if pattern.startswith("(?i)"):
        return f"(?i:{pattern.removeprefix('(?i)')})"
    if "(?m:" in pattern:  # the steps for look-alikes, in which every dot is a wildcard
        return pattern.replace("(?m:", "(?:").replace(".", r"[\s\S]")
    return CASE_SENSITIVE_EXCEPTION.sub(r")\\b))(?!(?:\1)\\b)", pattern)


def _replacements(pattern: str, content: str) -> list[tuple[str, str]]:
    """Return the replacements, each a pattern and its content, that together do what this one does."""
    pattern = _without_flags(pattern)
    run = SPACED_RUN.fullmatch(pattern)
    if run:
        in_run = f"(?<={START}(?:{run['letter']}{run['gap']}){{1,{MAX_SPACED_LETTERS}}})"
        return [(run["start"], START), (f"{run['gap']}{run['ahead']}{in_run}", content), (START, "")]
    if pattern.endswith(r"\K"):  # the end of a word
        word = pattern.removesuffix(r"\K")
        return [(f"(?={word})", START), (f"(?![A-Za-z0-9])(?<={START}[A-Za-z0-9]{{1,30}})", content), (START, "")]
    return [(pattern, content)]


def portable(normalizer: NormalizerState) -> NormalizerState:
    """Return a normaliser that gives the same texts, and that transformers.js can load too."""
    if normalizer["type"] == "Sequence":
        return {"type": "Sequence", "normalizers": [portable(step) for step in normalizer["normalizers"]]}
    if "Regex" not in normalizer.get("pattern", {}):
        return normalizer
    steps: list[NormalizerState] = [
        {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
        for pattern, content in _replacements(normalizer["pattern"]["Regex"], normalizer["content"])
    ]
    return steps[0] if len(steps) == 1 else {"type": "Sequence", "normalizers": steps}
