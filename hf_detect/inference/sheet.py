"""The sheet that a reviewer works in: their own rows, the model's answers, and a column for their decision."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..data.io.reader import Text, open_source
from ..data.io.rows import Row, fold_column, is_blank
from ..data.io.workbook_writing import MAX_CELL_LENGTH, MAX_COLUMNS, MAX_ROWS, Column, plain_value, write_workbook
from ..data.labels.votes import NOT_REVIEWED
from ..errors import InputError
from ..files import whole_file
from ..model.answers import Prediction
from ..model.context import PAIR_KEY
from ..model.heads import labelled_heads
from ..model.settings import DetectorSettings
from .kept_columns import free_name, kept_cells
from .passages import MARKED_ABOVE
from .urgency import Answered, suspicion
from .wording import FLAG_WORDS, answer_in_words, strongest_words

WIDE, LONG_CELL = 60, 40
USE_CSV = "Write a .csv file instead."


@dataclass
class Sheet:
    """`note` every row, and then `write` them.

    Attributes:
        label_column: Where training looks for the main head's labels. The decisions go there.
        kept: The user's columns to show. `None` is only the id, the text and its context, and no names is all.
        is_sorted: Otherwise titles and empty rows stay too, so that every row keeps its number.
    """

    config: DetectorSettings
    label_column: str
    verdicts: Mapping[str, str]
    text_columns: Sequence[str]
    kept: Sequence[str] | None
    is_sorted: bool = False
    _longest: dict[str, int] = field(default_factory=dict)
    _titles: Sequence[Any] = ()
    _rows: int = 1
    _has_labels: bool = False

    def _own_cells(self, item: Text) -> dict[str, Any]:
        cells = {} if self.kept is None else kept_cells(item.row, self.kept)
        if self.kept is not None and not self.kept and not self.is_sorted:
            return cells
        needed = {item.row.column(*self.text_columns) or "text": str(item.text)}
        contexts = (*self.config.context_columns, PAIR_KEY) if self.config.context_columns else ()
        needed |= {name: item.row.get(name) for name in contexts if item.row.column(name)}
        taken = set(map(fold_column, cells))
        return {
            name: cell for name, cell in ({"id": item.id} | needed).items() if fold_column(name) not in taken
        } | cells

    def _gap(self, row: Row) -> int:
        return 0 if self.is_sorted else row.gap

    def note(self, item: Text) -> None:
        """Refuses what Excel would cut off."""
        self._titles = () if self.is_sorted or self.kept is None else item.row.titles
        self._rows += 1 + self._gap(item.row)
        for name, cell in self._own_cells(item).items():
            self._has_labels |= fold_column(name) == fold_column(self.label_column) and not is_blank(cell)
            length = len(value.encode("utf-16-le")) // 2 if isinstance(value := plain_value(cell), str) else 0
            if length > MAX_CELL_LENGTH:
                raise item.row.error(f"{name!r} is over Excel's {MAX_CELL_LENGTH:,} characters in a cell. {USE_CSV}")
            self._longest[name] = max(self._longest.get(name, 0), length)
        if self._rows + len(self._titles) > MAX_ROWS or len(self._longest) > MAX_COLUMNS - 100:
            raise item.row.error(f"Excel holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. {USE_CSV}")

    def _answer_cells(self, text: str, prediction: Prediction, extras: Sequence[str]) -> dict[str, Any]:
        main, *others = labelled_heads(self.config.heads)
        answers, flags = prediction["heads"], prediction["flags"]
        score = suspicion(main, answers[main.name])
        cells = {
            f"{main.name} (model)": answer_in_words(main, answers[main.name], self.verdicts),
            f"{main.name} (score)": score and round(score, 3),
        }
        cells |= {f"{head.name} (model)": answer_in_words(head, answers[head.name], {}) for head in others}
        if "explain" in extras:
            cells["why (model)"] = ", ".join(strongest_words(text, prediction))
        if "spans" in extras:
            marked = (
                text[own["start"] : own["end"]] for own in prediction.get("spans", ()) if own["score"] > MARKED_ABOVE
            )
            share = prediction.get("machine_share")
            cells |= {"marked share (model)": share and round(share, 2), "marked (model)": " ".join(marked)}
        return cells | {"notes (model)": ", ".join(FLAG_WORDS[flag][0] for flag in flags if flag != "uncertain")}

    def _decision_cell(self, decision: str | list[str]) -> Any:
        """Where a model reads a list as annotators' votes, tags are one such vote."""
        layout = (self.config.label_layout or {}).get(self.config.heads[0].name, {"votes": True})
        return [decision] if isinstance(decision, list) and layout["votes"] else decision

    def check_may_replace(self, output: Path) -> None:
        """A reviewer's work is typed into the very file that the same command would write again."""
        labels = []
        with suppress(InputError), open_source(output) as source:
            labels = [row.get(self.label_column) for row in source.rows([self.label_column])]
        if any(not is_blank(label) and label != NOT_REVIEWED for label in labels):
            raise InputError(f"{output} has decisions in {self.label_column!r}. Choose another --output, or delete it.")

    def renaming_note(self) -> list[str]:
        """What whoever trains on this sheet must know."""
        if fold_column(used := self.text_columns[0]) == fold_column(self.config.text_column):
            return []
        return [f"The texts are read from {used!r}. To train on the sheet, give --text_column {used!r}."]

    def write(
        self, output: Path, answered: Iterable[Answered], extras: Sequence[str], decisions: Mapping[int, Any] = {}
    ) -> None:
        """`decisions` are those already made, by the row's place among `answered`."""
        main, own = self.config.heads[0], list(self._longest)
        nothing = {"heads": {head.name: {"label": None, "scores": {}} for head in self.config.heads}, "flags": []}
        ours = list(self._answer_cells("", nothing, extras))
        # An earlier round's answers must not pass for these.
        taken = set(map(fold_column, ours))
        shown = [free_name(f"{name} before", own) if fold_column(name) in taken else name for name in own]
        decided = next((name for name in own if fold_column(name) == fold_column(self.label_column)), None)
        names = [*shown, *ours, *[self.label_column] * (decided is None)]
        at = names.index(decided or self.label_column)
        columns = [Column(name, WIDE if self._longest.get(name, 0) > LONG_CELL else 18) for name in names]
        columns[at] = Column(names[at], 18, () if main.takes(2) else main.classes, is_highlighted=True)

        def rows() -> Iterator[list[Any]]:
            for number, (item, prediction) in enumerate(answered):
                yield from [[]] * self._gap(item.row)
                cells = [
                    *map(self._own_cells(item).get, own),
                    *self._answer_cells(item.text, prediction, extras).values(),
                ]
                cells += [None] * (decided is None)
                if number in decisions:
                    cells[at] = self._decision_cell(decisions[number])
                elif main.takes(0) and not self._has_labels:
                    cells[at] = NOT_REVIEWED  # an empty cell would say that the text has no tag
                yield cells

        with whole_file(output) as scratch:
            write_workbook(scratch, columns, rows(), self._titles)
