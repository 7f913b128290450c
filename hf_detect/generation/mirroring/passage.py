"""Getting a machine's passage that can stand in for a human's, with nothing but authorship to give it away."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cache
from itertools import accumulate
from typing import TYPE_CHECKING

from ...data.sentences import sentence_ranges
from ...model.texts import WORD, count_words, encodable
from ..clients.base import EMPTY, REFUSAL, Failure, Reply, Request
from ..clients.conversations import Conversation
from .chatter import bare_text, has_placeholder, is_refusal

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

ATTEMPTS = 3
# How often, within one attempt, an answer that is too short is continued.
CONTINUATIONS = 4
# Limits on a passage's size, relative to the human passage's.
MIN_SIZE_RATIO = 0.8
MAX_SIZE_RATIO = 1.25
MIN_SIZE_RATIO_TO_CONTINUE = 0.1
# A passage that is this near in words has the right size, whatever the ratio.
SLACK_WORDS = 6
NGRAM_WORDS = 5
MAX_REPEATED_FRACTION = 0.4
# A rewording must differ from its source, and yet take this fraction of its vocabulary from it.
MAX_SIMILARITY = 0.9
MIN_WORD_OVERLAP = 0.25
MIN_LANGUAGE_PROBABILITY = 0.9
SENTENCE_END = re.compile(r"[.!?。！？…][\"'”’)]*\Z")

# Makes a request from the kind of prompt, the text that it is about, and a text as long as the answer should be.
Ask = Callable[[str, str, str], Request]


class UnusableError(Exception):
    """An answer cannot be used. The message is the reason, in a few words, by which such answers are counted."""


@cache
def _language_identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def language_of(text: str) -> str | None:
    """Return the code of the text's language, or `None` if that is not clear."""
    language, probability = _language_identifier().classify(text[:2000])
    return language if probability > MIN_LANGUAGE_PROBABILITY else None


def _size(text: str) -> float:
    """Return the geometric mean of a text's length in words and in characters.

    Machines use longer words, so a match in words alone would show in characters, and the other way round.
    """
    return math.sqrt(count_words(text) * len(text))


def _words(text: str) -> list[str]:
    """Return the text's words in lower case, without punctuation."""
    return WORD.findall(re.sub(r"[^\w\s]", "", text.casefold()))


def _ngrams(text: str) -> list[tuple[str, ...]]:
    """Return the text's n-grams of words. A text that is shorter than one counts as one."""
    words = _words(text)
    return [tuple(words[at : at + NGRAM_WORDS]) for at in range(max(1, len(words) - NGRAM_WORDS + 1))]


@dataclass(frozen=True)
class PassageWriter:
    """Asks a generator for a passage to replace part of a human text, and asks again while the answer is unusable.

    Attributes:
        replaced: The human passage, whose size the new one must match.
        original: The human text that it is part of.
        language: The language of that text, if it is clear.
        dropped: Counts the unusable answers, by reason.
    """

    replaced: str
    original: str
    language: str | None
    ask: Ask
    dropped: Counter[str]

    def write(self, before: str) -> Conversation[list[str] | None]:
        """Ask for sentences that continue `before`, or if that is empty, for a new text on the original's topic.

        The conversation's result is `None` if no attempt was usable.
        """
        return self._first_usable(lambda: self._try_writing(before))

    def rewrite(self, kind: str, source: str) -> Conversation[list[str] | None]:
        """Ask for a rewording of `source`, with a prompt of this kind. The result is as for `write`."""
        return self._first_usable(lambda: self._try_rewriting(kind, source))

    def _first_usable(self, attempt: Callable[[], Conversation[list[str]]]) -> Conversation[list[str] | None]:
        """Repeat an attempt until it gives sentences that can be trimmed to the right size."""
        for _ in range(ATTEMPTS):
            try:
                sentences = yield from attempt()
            except UnusableError as error:
                self.dropped[str(error)] += 1
                continue
            sentences, size_ratio = self._trimmed(sentences)
            if MIN_SIZE_RATIO <= size_ratio <= MAX_SIZE_RATIO:
                return sentences
            self.dropped["too short" if size_ratio < MIN_SIZE_RATIO else "too long"] += 1
        return None

    def _try_writing(self, before: str) -> Conversation[list[str]]:
        if before:
            reply = yield self.ask("continued", before, self.replaced)
        else:
            reply = yield self.ask("anew", self.original, self.replaced)
        sentences = self._without_repeats(self._sentences(reply), self.original)
        for _ in range(CONTINUATIONS):
            _, size_ratio = self._trimmed(sentences)
            if not MIN_SIZE_RATIO_TO_CONTINUE <= size_ratio < MIN_SIZE_RATIO:
                break
            remainder = self.replaced[int(size_ratio * len(self.replaced)) :]
            reply = yield self.ask("continued", " ".join([before, *sentences]), remainder)
            try:
                more = [sentence for sentence in self._sentences(reply) if sentence not in sentences]
                sentences = self._without_repeats(sentences + more, self.original)
            except UnusableError as error:  # the sentences so far are paid for, so they are kept
                self.dropped[str(error)] += 1
        return sentences

    def _try_rewriting(self, kind: str, source: str) -> Conversation[list[str]]:
        reply = yield self.ask(kind, source, self.replaced)
        sentences = self._without_repeats(self._sentences(reply), not_to_copy="")
        old_words = _words(source)
        new_words = _words(" ".join(sentences))
        if SequenceMatcher(None, old_words[: len(new_words)], new_words, autojunk=False).ratio() > MAX_SIMILARITY:
            raise UnusableError("near copy")
        if len(set(old_words) & set(new_words)) < MIN_WORD_OVERLAP * len(set(new_words)):
            raise UnusableError("off the subject")
        return sentences

    def _sentences(self, reply: Reply) -> list[str]:
        """Return the sentences of a reply, without the model's chatter, or raise an `UnusableError`."""
        if isinstance(reply, Failure):
            raise UnusableError(reply.reason)
        if reply.is_refusal or is_refusal(reply.text):
            raise UnusableError(REFUSAL)
        lines = bare_text(encodable(reply.text), self.original).splitlines()
        sentences = [line[start:end] for line in lines for start, end in sentence_ranges(line, self.language or "en")]
        if reply.is_cut_off and len(sentences) > 1 and not SENTENCE_END.search(sentences[-1]):
            sentences.pop()
        sentences = [sentence for sentence in sentences if not has_placeholder(sentence, self.original)]
        if not sentences:
            raise UnusableError(EMPTY)
        if self.language and language_of(" ".join(sentences)) not in (None, self.language):
            raise UnusableError("other language")
        return sentences

    def _without_repeats(self, sentences: Sequence[str], not_to_copy: str) -> list[str]:
        """Return the sentences that repeat neither an earlier one nor `not_to_copy`, up to the size that is needed.

        Raises:
            UnusableError: Too much had to be left out.
        """
        forbidden = set(_ngrams(not_to_copy))
        used: set[tuple[str, ...]] = set()
        kept = []
        left_out: Counter[str] = Counter()  # characters, by reason
        size = 0.0
        target_size = _size(self.replaced)
        for sentence in sentences:
            ngrams = _ngrams(sentence)
            if sum(ngram in forbidden for ngram in ngrams) > len(ngrams) / 2:
                left_out["near copy"] += len(sentence)
            elif len(set(ngrams) - used) < len(ngrams) / 2:
                left_out["loop"] += len(sentence)
            else:
                kept.append(sentence)
                used.update(ngrams)
                size += _size(sentence)
                if size >= target_size:
                    break
        characters_read = left_out.total() + sum(map(len, kept))
        if left_out.total() > MAX_REPEATED_FRACTION * characters_read:
            reason, _ = left_out.most_common(1)[0]
            raise UnusableError(reason)
        return kept

    def _trimmed(self, sentences: list[str]) -> tuple[list[str], float]:
        """Return the first sentences that together come nearest to the human passage's size, and the ratio to it."""
        target_size = _size(self.replaced)
        sizes = accumulate(_size(sentence + " ") for sentence in sentences)
        misses = [abs(size - target_size) for size in sizes]
        kept = sentences[: misses.index(min(misses)) + 1]
        text = " ".join(kept)
        if abs(count_words(text) - count_words(self.replaced)) <= SLACK_WORDS:
            return kept, 1.0
        return kept, _size(text) / target_size
