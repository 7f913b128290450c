"""Results as a person reads them."""

import json
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.io.reader import Example
from ..evaluation.names import prefix_of
from ..inference.formats.wording import strongest_words
from ..model.heads import Head, labelled_heads
from ..output.model_files import METRICS_FILE
from ..utils.progress import log, printable

if TYPE_CHECKING:
    from ..workflows.compare import Comparison

Printed = dict[str, Any] | None

HEADLINE = ("macro_recall", "macro_f1", "micro_f1", "accuracy", "roc_auc")
VOTE_HEADLINE = ("icm_norm", "icm_soft_norm", "decoded_icm_norm", "decoded_icm_soft_norm")
SENTENCE_HEADLINE = {
    "roc_auc": "sentence_roc_auc",
    "boundary_error_in_words": "boundary_error_in_words",
    "human_texts_marked": "human_texts_marked",
}
EXCERPT_CHARACTERS, SHORT_EXCERPT = 200, 70
ROWS_SHOWN = 10


def _showable(text: str) -> str:
    """Names and texts are the user's, and a console may lack their letters."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def show_text(text: str) -> None:
    print(_showable(text))


def headline(summary: dict[str, Any]) -> Printed:
    only, accused = summary.get("only_class"), summary["false_positives"]
    if only is None:
        figures = {name: summary[name] for name in (*HEADLINE, *VOTE_HEADLINE) if name in summary}
    else:
        figures = {} if accused else {f"recall_of_{only}": summary["accuracy"]}
    if accused:
        figures["false_positive_rate"] = accused["rate"]
        if "target_fpr" in summary:
            figures["target_fpr"] = summary["target_fpr"]
    if "target_precision" in summary and summary.get("precision") is not None:
        figures |= {name: summary[name] for name in ("precision", "target_precision")}
    if {"target_fpr", "target_precision"} & set(summary) and summary.get("caught"):
        figures["caught"] = summary["caught"]["rate"]
    if summary["uncertain_share"]:
        figures["uncertain_share"] = summary["uncertain_share"]
    if accused and "recall_at_1_percent_fpr" in summary:
        figures["recall_at_1_percent_fpr"] = summary["recall_at_1_percent_fpr"]
    sentences = summary.get("sentences", {})
    figures |= {shown: sentences[name] for name, shown in SENTENCE_HEADLINE.items() if sentences.get(name) is not None}
    for attack, found in list(summary.get("attacks", {}).items())[1:]:
        name = "roc_auc" if "roc_auc" in found else "changed_answers"
        figures[f"{name}_under_{attack}"] = found[name]
    others = [f"{prefix_of(name)}macro_f1" for name in list(summary["heads"])[1:] if only is None]
    return figures | {name: summary[name] for name in others}


def show_metrics(figures: Printed, as_json: bool = False) -> None:
    if as_json:
        print(json.dumps(figures))
    elif figures:
        width = max(map(len, figures))
        for name, value in figures.items():
            print(_showable(f"{name:{width}}  {value:{'.4f' if isinstance(value, float) else ''}}"), flush=True)


def show_trained(output: Path) -> None:
    if not (output / METRICS_FILE).exists():  # a recipe need not save
        return
    summary = json.loads((output / METRICS_FILE).read_bytes())
    log(f"\nOn {summary['rows']:,} rows that the model did not learn from, but may have been chosen on:")
    show_metrics(headline(summary))
    _show_next(output, output / "results")


def show_built(summary: dict[str, Any], model: Path, report: Path) -> None:
    log(f"\nOn {summary['rows']:,} human texts and mirrors that were kept apart:")
    figures = {"roc_auc": summary["roc_auc"], "false_positive_rate": summary["false_positives"]["rate"]}
    figures["target_fpr"] = summary["target_fpr"]
    found = {own["name"]: own["caught"]["rate"] for own in summary["slices"]["model"] if own["caught"]}
    show_metrics(figures | {f"caught of {name}": share for name, share in found.items()})
    log("Mirrors are easier to find than the texts of other generators, or those that a person has edited.")
    _show_next(model, report)


def _show_next(model: Path, report: Path) -> None:
    log(f"\nThe model is in {model}, and its report in {report / 'report.html'}.")
    log(f"Next: hf-detect predict {shlex.quote(str(model))} YOUR_FILE")


def show_comparison(found: "Comparison", output: Path | None) -> None:
    width = max(map(len, found.metrics))
    print(f"{'':{width}}  {'A':>6}  {'B':>6}  {'B - A':>7}  95% interval")
    for name, own in found.metrics.items():
        low, high = own["interval"]
        print(f"{name:{width}}  {own['a']:.4f}  {own['b']:.4f}  {own['difference']:+.4f}  {low:+.4f} to {high:+.4f}")
    print(f"\n{found.verdict}")
    if found.parted:
        where = f"All are in {output}" if output else "For all, give --output"
        show_text(f"\nThey part on {len(found.parted):,} of {found.rows:,} rows. {where}.")
        show_rows(found.parted)


def show_rows(rows: Sequence[dict[str, Any]]) -> None:
    """The first few, in columns. The last column is a text."""
    shown = [list(rows[0]), *(row.values() for row in rows[:ROWS_SHOWN])]
    cells = [[" ".join(str(cell).split())[:SHORT_EXCERPT] for cell in row] for row in shown]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show_text("  ".join(map(str.ljust, row, widths)).rstrip())


def _answer_cell(answer: dict[str, Any], flags: Sequence[str]) -> str:
    if (label := answer["label"]) is None:
        return "" if "empty" in flags else "(uncertain)"
    names = label if isinstance(label, list) else [label]
    return ", ".join(f"{name} {answer['scores'][name]:.0%}" for name in names) or "(no tag)"


def prediction_table(heads: Sequence[Head]) -> Callable[[list[Example], list[dict[str, Any]]], None]:
    """Prints each buffer of predictions as it comes. Answers wrap and are never cut, but texts are."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text as Plain

    console, names = Console(highlight=False), [head.name for head in labelled_heads(heads)]

    def cell(value: Any) -> Plain:
        return Plain(_showable(" ".join(str(value).split())))

    def show(texts: list[Example], predictions: list[dict[str, Any]]) -> None:
        why = ["why"] * ("explanation" in predictions[0])
        excerpt = Column("text", no_wrap=True, max_width=max(12, console.width // (len(names) + 2)))
        others = [Column(cell(name), overflow="fold") for name in ("id", *names, *why, "flags")]
        table = Table(others[0], excerpt, *others[1:], box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for item, prediction in zip(texts, predictions, strict=True):
            answers = (_answer_cell(prediction["heads"][name], prediction["flags"]) for name in names)
            cells = (prediction["id"], item.text[:EXCERPT_CHARACTERS], *answers)
            words = [", ".join(strongest_words(item.text, prediction))] * len(why)
            table.add_row(*map(cell, (*cells, *words, ", ".join(prediction["flags"]))))
        console.print(table)

    return show
