"""A text that repeats is scored once. Which rows count as repeats depends on nothing but the rows before them."""

import pickle
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass

from ...data.io.reader import Example
from ...model.answers import Prediction
from ...model.context import key_of

# So that memory stays flat, only the texts that were met last are remembered.
MAX_TEXTS, MAX_CHARACTERS = 50_000, 10_000_000


def answer_of_row(item: Example, prediction: Prediction) -> Prediction:
    faults = [] if item.row.fault is None else ["unreadable", item.row.fault]
    return {"id": item.id, **prediction, "flags": [*prediction["flags"], *faults]}


@dataclass(slots=True)
class _Slot:
    """For one text's answer. Pickled, it is small, and each row gets a copy of its own."""

    characters: int
    answer: bytes = b""


@dataclass(frozen=True)
class Buffer:
    rows: list[Example]
    slots: list[_Slot]
    new: list[int]

    @property
    def new_texts(self) -> list[str]:
        return [self.rows[index].text for index in self.new]

    def remember(self, answers: list[Prediction] | dict[int, Prediction]) -> None:
        """`answers` are by the rows' indices."""
        for index in self.new:
            self.slots[index].answer = pickle.dumps(answers[index])

    def answers(self, of_new_texts: Iterable[Prediction]) -> list[Prediction]:
        """For every row. Buffers must be answered in their order."""
        new = {index: answer_of_row(self.rows[index], own) for index, own in zip(self.new, of_new_texts, strict=True)}
        self.remember(new)
        return [
            new.get(index) or pickle.loads(slot.answer) | {"id": item.id}
            for index, (item, slot) in enumerate(zip(self.rows, self.slots, strict=True))
        ]


class Repeats:
    def __init__(self) -> None:
        self._slots: OrderedDict[tuple[str | None, ...], _Slot] = OrderedDict()
        self._characters = 0

    def note(self, rows: list[Example]) -> Buffer:
        buffer = Buffer(rows, [], [])
        for index, item in enumerate(rows):
            text, context = key_of(item.text)
            key = (text, context, item.row.fault)
            if (slot := self._slots.get(key)) is None:
                slot = self._slots[key] = _Slot(len(text) + len(context or ""))
                self._characters += slot.characters
                buffer.new.append(index)
            self._slots.move_to_end(key)
            buffer.slots.append(slot)
        while len(self._slots) > MAX_TEXTS or self._characters > MAX_CHARACTERS:
            self._characters -= self._slots.popitem(last=False)[1].characters
        return buffer
