"""A text that is only a part of what the user gave, and knows which part."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Self

# The characters from a start up to, but without, an end.
Range = tuple[int, int]

HIDDEN_TEXT = "hidden_text"
PARTLY_READ = "partly_read"
MOSTLY_LEFT_OUT = "mostly_left_out"
NO_PROSE = "no_prose"
# With one of these flags, so much of a text may be missing that the rest can flag it, but cannot clear it.
INCOMPLETE = (PARTLY_READ, MOSTLY_LEFT_OUT)


class Excerpt(str):
    """What was read of a document, or the prose of a text. It carries these facts wherever it is passed.

    Attributes:
        flags: The flags that its prediction gets, such as `partly_read`.
        is_prose: All but the running prose has been left out.
        left_out: The ranges of the user's text that are missing from this one, in order.
    """

    flags: tuple[str, ...] = ()
    is_prose = False
    left_out: Sequence[Range] = ()
    # For each range that is left out: where it was in this text, and how many characters are gone up to its end.
    _cuts: Sequence[int] = ()
    _removed: Sequence[int] = ()

    @classmethod
    def with_flags(cls, text: str, flags: Sequence[str]) -> Self:
        """Return a text whose prediction gets these flags."""
        excerpt = cls(text)
        excerpt.flags = tuple(flags)
        return excerpt

    @classmethod
    def without(cls, text: str, ranges: Sequence[Range], flags: Sequence[str] = ()) -> Self:
        """Return the prose that is left of a text without these ranges, which are in order."""
        left_out: list[Range] = []
        for start, end in ranges:
            if left_out and start <= left_out[-1][1]:
                left_out[-1] = (left_out[-1][0], end)
            else:
                left_out.append((start, end))
        edges = [0, *(edge for pair in left_out for edge in pair), len(text)]
        kept = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        excerpt = cls.with_flags("".join(kept), flags)
        excerpt.is_prose = True
        excerpt.left_out = left_out
        excerpt._removed = list(accumulate(end - start for start, end in left_out))
        excerpt._cuts = [end - removed for (_, end), removed in zip(left_out, excerpt._removed, strict=True)]
        return excerpt

    def original_position(self, position: int) -> int:
        """Return where a position of this text lies in the user's."""
        cuts_before = bisect_right(self._cuts, position)
        return position + (self._removed[cuts_before - 1] if cuts_before else 0)

    def original_range(self, start: int, end: int) -> Range:
        """Return the range of the user's text that a range of this one stands for."""
        return self.original_position(start), self.original_position(end - 1) + 1

    def position_of(self, position: int) -> int:
        """Return where a position of the user's text lies in this one."""
        ranges_before = bisect_right(self.left_out, position, key=lambda pair: pair[0])
        if not ranges_before:
            return position
        return max(self._cuts[ranges_before - 1], position - self._removed[ranges_before - 1])


def flags_of(text: str) -> tuple[str, ...]:
    """Return the flags that a text carries. A plain string has none."""
    return text.flags if isinstance(text, Excerpt) else ()


def incomplete_by(text: str) -> list[str]:
    """Return those of a text's flags that keep it from being cleared."""
    return [flag for flag in flags_of(text) if flag in INCOMPLETE]
