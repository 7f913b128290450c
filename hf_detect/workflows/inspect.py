"""`hf-detect inspect`: what `train custom` would understand of a file. It imports neither torch nor transformers."""

import argparse
import ast
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from difflib import get_close_matches
from importlib.machinery import PathFinder
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from ..data.io.contexts import with_contexts
from ..data.io.reader import read_as, read_texts
from ..data.splits import group_column_of
from ..errors import InputError
from ..model.heads import Head, HeadLoss, labelled_heads
from ..model.stored_heads import head_from_dict, head_to_dict
from ..tasks import Custom
from ..training.plan import Plan
from ..training.reading import context_columns, usable_rows
from ..training.rows import FORGOTTEN, divide_rows
from ..training.settings import LabelSettings, RunSettings, Settings, hints_of, validate
from ..training.understood import learns_shares
from .config_file import as_flags, read_config


@dataclass
class _Options(RunSettings, LabelSettings, Settings):
    seed: int = 42


@dataclass
class _Reading:
    heads: list[Head]
    label_layout: dict[str, Any]
    cleaning: str
    undo_evasion: bool
    context_columns: list[str] | None


def _training_arguments() -> dict[str, str] | None:
    """Return the annotation of each field of `TrainingArguments`, or `None` in the light install.

    They are read from its source, because importing it imports torch, which takes seconds.
    """
    package = PathFinder.find_spec("transformers")
    if package is None or package.origin is None:
        return None
    module = ast.parse(Path(package.origin).with_name("training_args.py").read_bytes())
    [arguments] = (node for node in module.body if isinstance(node, ast.ClassDef) and node.name == "TrainingArguments")
    annotated = (node for node in arguments.body if isinstance(node, ast.AnnAssign))
    return {ast.unparse(node.target): ast.unparse(node.annotation) for node in annotated}


def _check_unused_flags(flags: list[str], where: str) -> None:
    """Refuse what `train` would, among the flags that are none of our settings."""
    annotations = _training_arguments() if flags else {}
    if annotations is None:
        raise InputError(f"{where}: {flags[0]} cannot be checked without transformers. Leave it out, or install that.")
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False, exit_on_error=False)
    for name, annotation in annotations.items():
        names = [name, f"no_{name}"] if annotation == "bool" and f"no_{name}" not in annotations else [name]
        spellings = dict.fromkeys(f"--{spelling}" for word in names for spelling in (word, word.replace("_", "-")))
        number = {"int": int, "float": float}.get(annotation)
        parser.add_argument(*spellings, type=number or str, nargs=None if number else "*")
    try:
        _, extra = parser.parse_known_args(flags)
    except argparse.ArgumentError as error:
        raise InputError(f"{where}: {error}") from None
    if extra:
        name = next((word.split("=")[0].lstrip("-") for word in extra if word.startswith("--")), extra[0])
        close = get_close_matches(name, [*annotations, *(field.name for field in fields(_Options))], n=1)
        raise InputError(f"{where}: unknown setting {name!r}" + (f" (meant {close[0]!r}?)." if close else "."))


def _options(given: dict[str, Any], others: list[str]) -> _Options:
    names = [field.name for field in fields(_Options)]
    _check_unused_flags(others, "flags")
    if (location := given.pop("config", None)) is not None:
        config = {name: value for name, value in read_config(location).items() if value not in (None, [])}
        _check_unused_flags(as_flags({name: value for name, value in config.items() if name not in names}), location)
        given = config | given
    options = _Options(**{name: given[name] for name in names if name in given})
    if problems := validate(options, hints_of(_Options)):
        raise InputError(" ".join(problems))
    return options


def _stored_config(model: str) -> dict[str, Any]:
    """That of a finished detector in a folder here, from which training would go on."""
    path = Path(model, "config.json").expanduser()
    config = json.loads(path.read_bytes()) if path.is_file() else {}
    return config if config.get("task") == Custom.name and "head_list" in config else {}


@contextmanager
def _warnings() -> Iterator[list[logging.LogRecord]]:
    logger, handler = logging.getLogger("hf_detect"), BufferingHandler(capacity=1 << 62)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)


def inspect(file: str, given: dict[str, Any], others: list[str]) -> tuple[str, dict[str, Any]]:
    """Returns it in words, and as the dict of `--json`. `others` are the flags that are none of our settings."""
    options, task = _options(given, others), Custom()
    stored = _stored_config(options.model_name_or_path)
    learnt = list(map(head_from_dict, stored.get("head_list", ())))
    earlier = (
        Plan(learnt, dict.fromkeys((head.name for head in learnt), HeadLoss()), stored["label_layout"])
        if stored
        else None
    )
    columns = [options.text_column] if options.text_column else [stored.get("text_column", "text"), "text"]
    said: list[str] = []
    with _warnings() as warnings:
        texts = read_texts(read_as(file, options.encoding, options.sheet), columns)
        dev = (
            read_texts(read_as(options.dev_file, options.encoding, options.sheet), columns)
            if options.dev_file
            else None
        )
        plan = task.plan(options, texts, earlier)
        cleaning = stored.get("cleaning") or options.cleaning or task.cleaning
        contexts = context_columns(task, options, stored.get("context_columns"), plan)
        undo_evasion = stored.get("undo_evasion", options.undo_evasion) is not False
        reading = _Reading(plan.heads, plan.label_layout, cleaning, undo_evasion, contexts)
        texts = task.one_row_for_each_text(plan.label_layout, list(with_contexts(texts, contexts)))
        rows = usable_rows(task, reading, texts)
        if options.group_column:
            group_column_of(rows, options.group_column)
        try:
            divide_rows(
                task, reading, options, rows, dev, dict.fromkeys((head.name for head in learnt), FORGOTTEN), said.append
            )
        except InputError as error:
            if not said or dev is not None:
                raise
            logging.getLogger(__name__).warning("Training would stop: %s", error)
    heads = [
        {key: head_to_dict(head)[key] for key in ("name", "kind", "classes")}
        | {"votes": options.labels == "soft" and learns_shares(plan.label_layout[head.name], rows.gold[head.name])}
        for head in labelled_heads(plan.heads)
    ]
    return "\n".join(said), {"rows": len(texts), "heads": heads, "warnings": [own.getMessage() for own in warnings]}
