"""`PredictOptions`: what a prediction holds beyond each row's answer, and how the rows are read."""

from dataclasses import dataclass

from .fields import setting


@dataclass(frozen=True)
class PredictOptions:
    """Predictions"""

    text_column: str | None = setting(None, "The column of the texts. By default the model's own, or `text`.")
    id_column: str | None = setting(None, "The column of the ids. By default `id`, or else the row's number from 0.")
    windows: bool = setting(False, "Add each window's character range and scores.")
    spans: bool = setting(False, "Add each sentence's score, and the fraction of the text that is marked.")
    explain: bool = setting(False, "Add the words that drove each answer.")
    keep_columns: list[str] | None = setting(None, "Add these columns of the input, or without names, all of them.")
    sort: bool = setting(False, "Put the rows that most likely need action first.")

    @property
    def model_outputs(self) -> dict[str, bool]:
        """The options that change what the model computes, as a partial output file records them."""
        return {"windows": self.windows} | {name: True for name in ("spans", "explain") if getattr(self, name)}
