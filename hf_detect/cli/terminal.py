"""Printing results for a person at a terminal."""

import json
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.io.reader import Example
from ..data.labels.provenance import MEASURED_ON_MODEL_LABELS
from ..evaluation.names import prefix_of
from ..inference.formats.wording import missing_verdict, strongest_words
from ..model.answers import HeadAnswer, Prediction
from ..model.heads import Head, labelled_heads
from ..output.model_files import METRICS_FILE
from ..utils.progress import log, printable

if TYPE_CHECKING:
    from ..workflows.compare import Comparison

# The names and values that a command prints as its result, if any.
Printed = Mapping[str, object] | None

# The metrics that are printed, of those in metrics.json.
HEADLINE = ("macro_recall", "macro_f1", "micro_f1", "accuracy", "roc_auc")
VOTE_HEADLINE = ("icm_norm", "icm_soft_norm", "decoded_icm_norm", "decoded_icm_soft_norm")
# Each of these maps to the name under which it is printed.
SENTENCE_HEADLINE = {
    "roc_auc": "sentence_roc_auc",
    "boundary_error_in_words": "boundary_error_in_words",
    "human_texts_marked": "human_texts_marked",
}
# The printed name of each rate in metrics.json.
RATES = {"recall": "caught", "false_positive_rate": "false_positives"}
# The name in metrics.json of each metric that is printed where the labels are a model's.
AGREEMENT = {"agreement_with_teacher": "accuracy", "macro_f1_against_teacher": "macro_f1"}
TARGETS = ("target_fpr", "target_precision", "target_recall")
MAX_TEXT_CHARACTERS = 200
MAX_CELL_CHARACTERS = 70
ROWS_SHOWN = 10
SLICES_SHOWN = 5
SLICE_METRICS = ("recall", "false_positive_rate", "subgroup_auc", "bpsn_auc", "bnsp_auc")


def _escaped(text: str) -> str:
    """Escape control characters, and letters that the console's encoding lacks. A user's texts may hold either."""
    encoding = sys.stdout.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def _one_line(value: object) -> str:
    """Return a value as text, with a single space for each run of whitespace."""
    return " ".join(str(value).split())


def show_text(text: str) -> None:
    """Print a text, with escapes for what the console cannot or should not show."""
    print(_escaped(text))


def headline(summary: Mapping[str, Any]) -> dict[str, object]:
    """Return the metrics that are worth printing, in order, from the contents of a metrics.json."""
    if summary.get("labels_are_teachers"):
        return _agreement(summary) | _no_verdict(summary)
    only_class = summary.get("only_class")  # set if all rows have the same class
    metrics: dict[str, object] = {}
    if only_class is None:
        metrics |= {name: summary[name] for name in (*HEADLINE, *VOTE_HEADLINE) if name in summary}
    elif not summary["false_positives"]:
        main = next(iter(summary["heads"].values()))
        for verdicts in main.get("verdicts", ()):
            if verdicts["rows"]:
                metrics[f"recall_of_{only_class}"] = verdicts["right"] / verdicts["rows"]

    metrics |= _threshold_metrics(summary)

    sentences = summary.get("sentences", {})
    for name, printed_name in SENTENCE_HEADLINE.items():
        if sentences.get(name) is not None:
            metrics[printed_name] = sentences[name]

    # The first entry is for the texts as they are.
    for attack, attack_metrics in list(summary.get("attacks", {}).items())[1:]:
        name = "roc_auc" if "roc_auc" in attack_metrics else "changed_answers"
        metrics[f"{name}_under_{attack}"] = attack_metrics[name]
        if "cleared" in attack_metrics:
            metrics[f"cleared_under_{attack}"] = attack_metrics["cleared"]
            metrics[f"no_verdict_under_{attack}"] = attack_metrics["no_verdict"]

    if only_class is None:
        for head_name in list(summary["heads"])[1:]:  # the main head's are above
            name = f"{prefix_of(head_name)}macro_f1"
            metrics[name] = summary[name]
    return metrics


def _agreement(summary: Mapping[str, Any]) -> dict[str, object]:
    """Return how often each head of a student answers as its teacher does, which says nothing of its errors."""
    metrics = {printed: summary[name] for printed, name in AGREEMENT.items()}
    for name, head in list(summary["heads"].items())[1:]:
        metrics[f"{prefix_of(name)}agreement_with_teacher"] = head["metrics"]["accuracy"]
    return metrics


def _no_verdict(summary: Mapping[str, Any]) -> dict[str, object]:
    """Return the fraction and the number of the rows without a verdict, and their number for each reason, if any."""
    if not summary["uncertain_share"]:
        return {}
    metrics = {"uncertain_share": summary["uncertain_share"]}
    if "no_verdict" in summary:  # earlier releases did not write it
        metrics["no_verdict"] = summary["no_verdict"]["rows"]
        metrics |= {f"no_verdict_{reason}": rows for reason, rows in summary["no_verdict"]["reasons"].items()}
    return metrics


def _false_positives(summary: Mapping[str, Any]) -> dict[str, object]:
    """Return the false-positive rate with its target, if there are negative rows."""
    if not summary["false_positives"]:
        return {}
    metrics = {"false_positive_rate": summary["false_positives"]["rate"]}
    if "target_fpr" in summary:
        metrics["target_fpr"] = summary["target_fpr"]
    return metrics


def _threshold_metrics(summary: Mapping[str, Any]) -> dict[str, object]:
    """Return the error rates of the model's decision rule, each beside its target, and the rows without a verdict."""
    metrics: dict[str, object] = {}
    if summary.get("caught"):
        metrics["recall"] = summary["caught"]["rate"]
        if "target_recall" in summary:
            metrics["target_recall"] = summary["target_recall"]
    metrics |= _false_positives(summary)
    if "target_precision" in summary and summary.get("precision") is not None:
        metrics["precision"] = summary["precision"]
        metrics["target_precision"] = summary["target_precision"]
    if "threshold" in summary and not any(name in summary for name in TARGETS):
        metrics["threshold"] = summary["threshold"]
    metrics |= _no_verdict(summary)
    if summary["false_positives"] and "recall_at_1_percent_fpr" in summary:
        metrics["recall_at_1_percent_fpr"] = summary["recall_at_1_percent_fpr"]
    return metrics


def show_metrics(metrics: Printed, as_json: bool = False) -> None:
    """Print a line for each metric, or all of them as one JSON object."""
    if as_json:
        print(json.dumps(metrics))
    elif metrics:
        width = max(map(len, metrics))
        for name, value in metrics.items():
            print(_escaped(f"{name:{width}}  {_cell(value)}"), flush=True)


def _with_intervals(summary: Mapping[str, Any]) -> dict[str, list[float]]:
    """Return the 95% interval of each printed metric that has one."""
    intervals = {"roc_auc": summary.get("roc_auc_interval")}
    for index, (name, head) in enumerate(summary["heads"].items()):
        prefix = prefix_of(name) if index else ""
        intervals |= {prefix + metric: bounds for metric, bounds in head["intervals"].items()}
    intervals |= {name: summary[key]["interval"] for name, key in RATES.items() if summary.get(key)}
    return {name: bounds for name, bounds in intervals.items() if bounds}


def _cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def _metric_of(metrics: Mapping[str, Any], name: str) -> object:
    """Return a baseline's value of the metric that is printed under this name, if it has one."""
    if name in RATES:
        return (metrics.get(RATES[name]) or {}).get("rate")
    return metrics.get(AGREEMENT.get(name, name))


def show_summary(summary: Mapping[str, Any], metrics: Printed = None) -> None:
    """Print `metrics`, by default the `headline` ones, with their intervals and beside those of any baseline."""
    intervals = _with_intervals(summary)
    baseline = summary.get("baseline")
    baselines = {"TF-IDF": baseline, "majority": baseline["majority"]} if baseline else {}
    lines = [["", "model", "95% interval", *baselines]]
    for name, value in (metrics or headline(summary)).items():
        interval = " to ".join(map(_cell, intervals.get(name, ())))
        lines.append([name, _cell(value), interval, *(_cell(_metric_of(other, name)) for other in baselines.values())])
    _show_columns(lines)


def show_evaluation(summary: Mapping[str, Any]) -> None:
    """Print the headline metrics, and the first few slices by each column, which are its worst."""
    show_summary(summary)
    if summary.get("model_labelled_rows"):
        log(MEASURED_ON_MODEL_LABELS)
        return
    can_flag = summary["caught"] or summary["false_positives"]
    for column, slices in list(summary["slices"].items())[1:]:  # the first are by length
        worst = [part | {"false_positive_rate": _metric_of(part, "false_positive_rate")} for part in slices]
        worst = worst[:SLICES_SHOWN]
        wanted = SLICE_METRICS if can_flag else ("macro_recall", "accuracy")
        names = [name for name in ("rows", *wanted) if any(part[name] is not None for part in worst)]
        title = f"{column}: worst {len(worst)} of {len(slices)}" if len(worst) < len(slices) else column
        lines = [[title, *names]]
        for part in worst:
            lines.append([_one_line(part["name"])[:MAX_CELL_CHARACTERS], *(_cell(part[name]) for name in names)])
        print()
        _show_columns(lines)


def _advice_for(summary: Mapping[str, Any]) -> str:
    """Return what to try with a model that has collapsed."""
    baseline = summary["baseline"]
    if baseline.get("roc_auc_interval", [0])[0] > 0.5 and baseline["macro_f1"] > summary["macro_f1"]:
        return "TF-IDF does learn from these rows, so try --linear_probe, another backbone, or the default settings."
    return "Label more rows, above all of the rarest class, and look for wrong labels with `hf-detect audit`."


def show_trained(output: Path) -> None:
    """Print the dev metrics of the model in `output`, and what to run next."""
    if not (output / METRICS_FILE).exists():  # a recipe need not save
        return
    summary = json.loads((output / METRICS_FILE).read_bytes())
    if summary.get("model_labelled_rows"):
        log(f"\nOn {summary['rows']:,} rows that it did not learn from. {MEASURED_ON_MODEL_LABELS}")
    elif summary.get("labels_are_teachers"):
        log(f"\nOn {summary['rows']:,} rows that only the teacher has labelled, so these are no error rates:")
    elif "cross_validation_folds" in summary:
        log(f"\nOn {summary['rows']:,} rows, each scored by a probe that did not learn from it:")
    else:
        log(f"\nOn {summary['rows']:,} rows that the model did not learn from, but may have been chosen on:")
    show_summary(summary)
    if "baseline" in summary and not summary["collapse"] and summary["baseline"]["macro_f1"] > summary["macro_f1"]:
        log("TF-IDF, which trains in seconds, has the higher macro F1 on these rows.")
    collapse = summary.get("collapse")
    _show_next_step(output, output / "results", f"{collapse['problem']} {_advice_for(summary)}" if collapse else None)


def show_built(summary: Mapping[str, Any], model: Path, report: Path) -> None:
    """Print the held-out metrics of a detector that `build` made, with the recall for each generator."""
    log(f"\nOn {summary['rows']:,} human texts and mirrors that were kept apart:")
    metrics = {"roc_auc": summary["roc_auc"]} | _false_positives(summary) | _no_verdict(summary)
    for generator in summary["slices"]["model"]:
        if generator["caught"]:
            metrics[f"recall on {generator['name']}"] = generator["caught"]["rate"]
    show_summary(summary, metrics)
    log("Mirrors are easier to find than the texts of other generators, or those that a person has edited.")
    _show_next_step(model, report)


def _show_next_step(model: Path, report: Path, problem: str | None = None) -> None:
    log(f"\nThe model is in {model}, and its report in {report / 'report.html'}.")
    log(problem or f"Next: hf-detect predict {shlex.quote(str(model))} YOUR_FILE")


def show_comparison(comparison: "Comparison", output: Path | None) -> None:
    """Print two models' metrics side by side, the verdict, and the first rows on which they disagree."""
    if comparison.is_by_flags:
        print("A and B have different classes, so they are compared on whether they flag a text.\n")
    width = max(map(len, comparison.metrics))
    print(f"{'':{width}}  {'A':>6}  {'B':>6}  {'B - A':>7}  95% interval")
    for name, metric in comparison.metrics.items():
        low, high = metric["interval"]
        values = f"{metric['a']:.4f}  {metric['b']:.4f}  {metric['difference']:+.4f}"
        print(f"{name:{width}}  {values}  {low:+.4f} to {high:+.4f}")
    for model, no_verdict in comparison.no_verdict.items():
        if no_verdict["rows"]:
            reasons = ", ".join(f"{reason} {rows:,}" for reason, rows in no_verdict["reasons"].items())
            print(f"{model} gives no verdict on {no_verdict['rows']:,} of {comparison.rows:,} rows: {reasons}.")
    print(f"\n{comparison.verdict}")
    if comparison.disagreements:
        where = f"All are in {output}" if output else "For all, give --output"
        show_text(f"\nThey disagree on {len(comparison.disagreements):,} of {comparison.rows:,} rows. {where}.")
        show_rows(comparison.disagreements)


def show_rows(rows: Sequence[Mapping[str, object]]) -> None:
    """Print the first few rows in aligned columns, under their keys. Long cells are shortened."""
    lines = [list(rows[0].keys()), *(row.values() for row in rows[:ROWS_SHOWN])]
    _show_columns([[_one_line(cell)[:MAX_CELL_CHARACTERS] for cell in line] for line in lines])


def _show_columns(cells: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        padded = [cell.ljust(width) for cell, width in zip(line, widths, strict=True)]
        show_text("  ".join(padded).rstrip())
    sys.stdout.flush()  # before any later line on standard error


def _format_answer(answer: HeadAnswer, flags: Sequence[str]) -> str:
    """Return a head's answer as a cell of the table, such as `spam 93%`."""
    label = answer["label"]
    if label is None:
        return "" if "empty" in flags else f"({missing_verdict(flags)})"
    names = label if isinstance(label, list) else [label]
    if not names:
        return "(no tag)"
    return ", ".join(f"{name} {answer['scores'][name]:.0%}" for name in names)


def prediction_table(heads: Sequence[Head]) -> Callable[[list[Example], list[Prediction]], None]:
    """Return a function that prints a buffer of examples and their predictions as a table.

    Long texts are shortened, but answers wrap, so that none is lost.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(highlight=False)
    head_names = [head.name for head in labelled_heads(heads)]

    def cell(value: object) -> Text:
        return Text(_escaped(_one_line(value)))  # rich would read markup in a plain string

    def wrapping_column(name: str) -> Column:
        return Column(cell(name), overflow="fold")

    def show(examples: list[Example], predictions: list[Prediction]) -> None:
        has_explanations = "explanation" in predictions[0]
        text_width = max(12, console.width // (len(head_names) + 2))
        columns = [wrapping_column("id"), Column("text", no_wrap=True, max_width=text_width)]
        columns += [wrapping_column(name) for name in head_names]
        if has_explanations:
            columns.append(wrapping_column("why"))
        columns.append(wrapping_column("flags"))

        table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for example, prediction in zip(examples, predictions, strict=True):
            values = [prediction["id"], example.text[:MAX_TEXT_CHARACTERS]]
            values += [_format_answer(prediction["heads"][name], prediction["flags"]) for name in head_names]
            if has_explanations:
                values.append(", ".join(strongest_words(example.text, prediction)))
            values.append(", ".join(prediction["flags"]))
            table.add_row(*map(cell, values))
        console.print(table)

    return show
