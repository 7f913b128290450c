"""A text that repeats is scored once. Which rows count as repeats depends on nothing but the rows before them."""

import pickle
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ...data.io.reader import Example
from ...model.answers import Prediction
from ...model.context import key_of
from ...model.excerpts import flags_of

# So that memory stays flat, only the most recently seen texts are remembered.
MAX_TEXTS = 50_000
MAX_CHARACTERS = 10_000_000


def answer_of_row(example: Example, prediction: Prediction) -> Prediction:
    """Return a text's prediction with its row's id, and with flags that say why a document could not be read."""
    faults = [] if example.row.fault is None else ["unreadable", example.row.fault]
    return {"id": example.id, **prediction, "flags": [*prediction["flags"], *faults]}


@dataclass(slots=True)
class _Slot:
    """The cache entry of one text. Its prediction is pickled, which is compact and gives each row a separate copy."""

    characters: int
    pickled: bytes = b""


@dataclass(frozen=True)
class Buffer:
    """A buffer of rows, of which only those with a new text need scoring.

    Attributes:
        slots: Each row's cache entry. Rows with the same text share one.
        new_indices: The indices of the rows whose text was not in the cache.
    """

    rows: list[Example]
    slots: list[_Slot]
    new_indices: list[int]

    @property
    def new_texts(self) -> list[str]:
        """The texts that the model must score."""
        return [self.rows[index].text for index in self.new_indices]

    def remember(self, predictions: Sequence[Prediction] | Mapping[int, Prediction]) -> None:
        """Cache the predictions of the new texts. `predictions` is indexed like `rows`."""
        for index in self.new_indices:
            self.slots[index].pickled = pickle.dumps(predictions[index])

    def answers(self, of_new_texts: Iterable[Prediction]) -> list[Prediction]:
        """Return every row's prediction, given those of `new_texts`. Buffers must be answered in their order."""
        new = {
            index: answer_of_row(self.rows[index], prediction)
            for index, prediction in zip(self.new_indices, of_new_texts, strict=True)
        }
        self.remember(new)
        return [
            new[index] if index in new else pickle.loads(slot.pickled) | {"id": example.id}
            for index, (example, slot) in enumerate(zip(self.rows, self.slots, strict=True))
        ]


class Repeats:
    """A least-recently-used cache of predictions, by text and context."""

    def __init__(self) -> None:
        self._slots: OrderedDict[tuple[str | None, ...], _Slot] = OrderedDict()
        self._characters = 0

    def look_up(self, rows: list[Example]) -> Buffer:
        """Return the next rows as a `Buffer`. Each new text gets a cache entry, which the buffer fills later."""
        slots = []
        new_indices = []
        for index, example in enumerate(rows):
            text, context = key_of(example.text)
            key = (text, context, example.row.fault, *flags_of(example.text))
            slot = self._slots.get(key)
            if slot is None:
                slot = _Slot(len(text) + len(context or ""))
                self._slots[key] = slot
                self._characters += slot.characters
                new_indices.append(index)
            self._slots.move_to_end(key)
            slots.append(slot)
        while len(self._slots) > MAX_TEXTS or self._characters > MAX_CHARACTERS:
            _, oldest = self._slots.popitem(last=False)
            self._characters -= oldest.characters
        return Buffer(rows, slots, new_indices)
