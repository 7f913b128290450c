"""Getting a machine's passage that can stand in for a human's, with nothing but authorship to give it away."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from itertools import accumulate
from typing import Any

from ...data.sentences import sentence_ranges
from ...model.texts import WORD, count_words, encodable
from ..clients.base import EMPTY, REFUSAL, Failure, Reply, Request
from ..clients.conversations import Conversation
from .chatter import bare_text, has_placeholder, is_refusal

ATTEMPTS, CONTINUATIONS = 3, 4
# Of the human passage's size. One that is shorter still, but over the last share, is continued.
SHORTEST, LONGEST, WORTH_CONTINUING = 0.8, 1.25, 0.1
SLACK_WORDS = 6
RUN_WORDS = 5
MAX_REPEATED_SHARE = 0.4
MAX_LIKENESS, MIN_SHARED_WORDS = 0.9, 0.25
SURE_OF_LANGUAGE = 0.9
SENTENCE_END = re.compile(r"[.!?。！？…][\"'”’)]*\Z")

# From the kind of prompt, the text that it is about and a text of the wanted length.
Ask = Callable[[str, str, str], Request]


class UnusableError(Exception):
    """Its message is the reason, in a few words."""


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def language_of(text: str) -> str | None:
    """`None` unless it is clear."""
    language, probability = _identifier().classify(text[:2000])
    return language if probability > SURE_OF_LANGUAGE else None


def _size(text: str) -> float:
    """Machines use longer words, so a match in words alone would show in characters, and the other way round."""
    return math.sqrt(count_words(text) * len(text))


def _words(text: str) -> list[str]:
    return WORD.findall(re.sub(r"[^\w\s]", "", text.casefold()))


def _runs(text: str) -> list[tuple[str, ...]]:
    words = _words(text)
    return [tuple(words[at : at + RUN_WORDS]) for at in range(max(1, len(words) - RUN_WORDS + 1))]


@dataclass(frozen=True)
class Wanted:
    """A passage in place of `replaced`, which is a part of the human text `original`."""

    replaced: str
    original: str
    language: str | None
    ask: Ask
    dropped: Counter[str]

    def _sentences(self, answer: Reply) -> list[str]:
        if isinstance(answer, Failure):
            raise UnusableError(answer.reason)
        if answer.is_refusal or is_refusal(answer.text):
            raise UnusableError(REFUSAL)
        lines = bare_text(encodable(answer.text), self.original).splitlines()
        sentences = [line[start:end] for line in lines for start, end in sentence_ranges(line, self.language or "en")]
        if answer.is_cut_off and sentences[1:] and not SENTENCE_END.search(sentences[-1]):
            sentences.pop()
        if not (sentences := [own for own in sentences if not has_placeholder(own, self.original)]):
            raise UnusableError(EMPTY)
        if self.language and language_of(" ".join(sentences)) not in (None, self.language):
            raise UnusableError("other language")
        return sentences

    def _without_repeats(self, sentences: Sequence[str], original: str) -> list[str]:
        """Leaves out what the text has said already, or takes from `original`. It reads only as far as is needed."""
        theirs, own, kept, left_out = set(_runs(original)), set[tuple[str, ...]](), list[str](), Counter[str]()
        size, wanted = 0.0, _size(self.replaced)
        for sentence in sentences:
            runs = _runs(sentence)
            if sum(run in theirs for run in runs) > len(runs) / 2:
                left_out["near copy"] += len(sentence)
            elif len(set(runs) - own) < len(runs) / 2:
                left_out["loop"] += len(sentence)
            else:
                kept.append(sentence)
                own.update(runs)
                if (size := size + _size(sentence)) >= wanted:
                    break
        if left_out.total() > MAX_REPEATED_SHARE * (left_out.total() + sum(map(len, kept))):
            raise UnusableError(left_out.most_common(1)[0][0])
        return kept

    def _fitted(self, sentences: list[str]) -> tuple[list[str], float]:
        """As many of them as come nearest in size, and their size as a share. A near miss in words counts as 1."""
        wanted = _size(self.replaced)
        misses = [abs(size - wanted) for size in accumulate(_size(own + " ") for own in sentences)]
        text = " ".join(kept := sentences[: misses.index(min(misses)) + 1])
        return kept, 1 if abs(count_words(text) - count_words(self.replaced)) <= SLACK_WORDS else _size(text) / wanted

    def _attempts(self, attempt: Callable[[], Conversation[list[str]]]) -> Conversation[list[str] | None]:
        for _ in range(ATTEMPTS):
            try:
                sentences, share = self._fitted((yield from attempt()))
                if SHORTEST <= share <= LONGEST:
                    return sentences
                raise UnusableError("too short" if share < SHORTEST else "too long")
            except UnusableError as error:
                self.dropped[str(error)] += 1
        return None

    def written(self, before: str) -> Conversation[list[str] | None]:
        """Sentences that go on from `before`; or with nothing before, that start a text on the original's topic."""

        def attempt() -> Conversation[list[str]]:
            answer = yield self.ask("continued" if before else "anew", before or self.original, self.replaced)
            sentences = self._without_repeats(self._sentences(answer), self.original)
            for _ in range(CONTINUATIONS):
                if not WORTH_CONTINUING <= (share := self._fitted(sentences)[1]) < SHORTEST:
                    break
                lacking = self.replaced[int(share * len(self.replaced)) :]
                answer = yield self.ask("continued", " ".join([before, *sentences]), lacking)
                try:
                    more = [sentence for sentence in self._sentences(answer) if sentence not in sentences]
                    sentences = self._without_repeats(sentences + more, self.original)
                except UnusableError as error:  # what is there already is paid for
                    self.dropped[str(error)] += 1
            return sentences

        return self._attempts(attempt)

    def rewritten(self, kind: str, source: str) -> Conversation[list[str] | None]:
        def attempt() -> Conversation[list[str]]:
            sentences = self._without_repeats(self._sentences((yield self.ask(kind, source, self.replaced))), "")
            old, new = _words(source), _words(" ".join(sentences))
            if SequenceMatcher(None, old[: len(new)], new, autojunk=False).ratio() > MAX_LIKENESS:
                raise UnusableError("near copy")
            if len(set(old) & set(new)) < MIN_SHARED_WORDS * len(set(new)):
                raise UnusableError("off the subject")
            return sentences

        return self._attempts(attempt)
