"""Write settings.md from the parser, and api.md from the docstrings. Run it with `make docs`."""

import argparse
import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import hf_detect
from hf_detect import tasks
from hf_detect.cli.flags import Parser
from hf_detect.cli.parser import TRAINING_ARGUMENTS_NOTE, build_parsers
from hf_detect.data.io.reader import Example
from hf_detect.model.answers import HeadAnswer, Prediction
from hf_detect.model.heads import Head
from hf_detect.model.modeling import DetectorOutput
from hf_detect.model.settings import DetectorSettings
from hf_detect.workflows.train import Run

NOTICE = "<!-- Written by docs/generate.py. Change the code, and run `make docs`. -->"
SETTINGS_OPENING = f"""\
# Settings

{NOTICE}

This page lists every command's flags with their defaults, as `hf-detect COMMAND --help` does. In Python, each flag is
a keyword argument of the same name. The flags of `train` are also the keys of a YAML file for `--config`. Flags win
over that file, and the file wins over the defaults. An unknown flag or key is an error.
"""
API_OPENING = f"""\
# Python interface

{NOTICE}

This page lists the public names. Import them from `hf_detect`, or where the heading says so, from `hf_detect.tasks`.
Everything else in the package may change. [Train from Python](python.md) shows them in use.
"""
# What this page shows is promised to keep working, so a class's other methods stay out of it.
METHODS = {
    "Detector": "from_pretrained predict predict_frame embed push_to_hub",
    "DetectorModel": "forward save_pretrained",
    "DetectorTrainer": "train compute_loss predict hyperparameter_search save_model push_to_hub",
    "Run": "load build_heads folds submit",
    "Task": "plan defaults label_columns gold extra_metrics answer_test_file",
}
MAX_SIGNATURE_LINE = 110


@dataclass(frozen=True)
class Flag:
    usage: str
    default: str
    meaning: str


def _flag(action: argparse.Action) -> Flag:
    meaning = str(action.help).replace("%%", "%")
    default = "Required"
    if match := re.fullmatch(r"(.*) Default: (.*)\.", meaning):
        meaning = match[1]
        default = "Not set" if match[2] == "none" else f"`{match[2]}`"
    elif match := re.fullmatch(r"(.*) By default (.*)\.", meaning):
        meaning = match[1]
        default = match[2]
    meaning = meaning.removesuffix(" Required.")
    if action.choices:
        values = "|".join(action.choices)
    else:
        values = action.metavar if "|" in str(action.metavar) and action.metavar != "true|false" else ""
    name = action.option_strings[0] if action.option_strings else action.dest.upper()
    more = " ..." if action.nargs in ("+", "*") else ""
    return Flag(f"{name} {values}".strip() + more, default, meaning)


def _sections(parser: Parser) -> dict[str, list[Flag]]:
    """Return the flags that `--help` shows, by its headings."""
    sections = {}
    for group in parser._action_groups:
        shown = [action for action in group._group_actions if action.help != argparse.SUPPRESS]
        sections[str(group.title)] = [_flag(action) for action in shown if action.dest != "help"]
    return {title: flags for title, flags in sections.items() if flags}


def _flags(parser: Parser) -> list[Flag]:
    return [flag for flags in _sections(parser).values() for flag in flags]


def _table(flags: list[Flag]) -> str:
    rows = [(f"`{flag.usage}`", flag.default, flag.meaning) for flag in flags]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| Flag | Default | Meaning |", "|---|---|---|", *lines])


def settings_page() -> str:
    _, parsers = build_parsers()
    custom = parsers.pop("train custom")
    parts = [SETTINGS_OPENING, "## train\n", "These are the flags and defaults of `hf-detect train custom`."]
    parts.append(f"{TRAINING_ARGUMENTS_NOTE} The one exception is `--batch_eval_metrics`.\n")
    for title, flags in _sections(custom).items():
        parts += [f"### {title}\n", _table(flags) + "\n"]
    of_custom = _flags(custom)
    for command, parser in parsers.items():
        task = tasks.base.TASKS.get(command.removeprefix("train "))
        if task and not task.__module__.startswith("hf_detect."):
            continue
        flags = _flags(parser)
        parts += [f"## {command}\n", f"{parser.description} {'' if task else parser.epilog or ''}".strip() + "\n"]
        if task or command in ("inspect", "audit"):
            names = {flag.usage for flag in flags}
            lacking = [f"`{flag.usage.split()[0]}`" for flag in of_custom if flag.usage not in names]
            exceptions = f", but for {', '.join(lacking)}" if lacking else ""
            parts.append(f"It takes the flags of [`train custom`](#train){exceptions}. These are new or differ:\n")
            flags = [flag for flag in flags if flag not in of_custom]
        parts.append(_table(flags) + "\n")
    return "\n".join(parts)


def _definition(thing: type | Callable) -> ast.stmt:
    return ast.parse(dedent(inspect.getsource(inspect.unwrap(thing)))).body[0]


def _signature(name: str, function: Callable) -> str:
    """Return a function's signature as its source has it, which does not vary with the installed libraries."""
    node = _definition(function)
    assert isinstance(node, ast.FunctionDef)
    returns = f" -> {ast.unparse(node.returns)}" if node.returns and node.name != "__init__" else ""
    # Split at the commas between parameters, and not at those inside brackets.
    parameters = [""]
    for piece in ast.unparse(node.args).split(", "):
        is_open = sum(map(parameters[-1].count, "[({")) > sum(map(parameters[-1].count, "])}"))
        if is_open:
            parameters[-1] += f", {piece}"
        else:
            parameters.append(piece)
    parameters = [re.sub(r"(: .*?)=", r"\1 = ", text) for text in parameters if text not in ("", "self", "cls")]
    line = f"{name}({', '.join(parameters)}){returns}"
    if len(line) > MAX_SIGNATURE_LINE:
        line = "\n".join([f"{name}(", *(f"    {text}," for text in parameters), f"){returns}"])
    return f"```text\n{line}\n```\n"


def _markdown(docstring: str | None) -> str:
    """Return a docstring in which each section, such as `Args:`, has become a list or a paragraph."""

    def section(match: re.Match[str]) -> str:
        title = match[1]
        body = dedent(match[2]).strip("\n")
        if title not in ("Args", "Attributes"):
            return f"**{title}:**\n\n{body}\n"
        entries = (" ".join(entry.split()).partition(": ") for entry in re.split(r"\n(?=\S)", body))
        lines = [f"- `{names.replace(', ', '`, `')}`: {text}" for names, _, text in entries]
        return "\n".join([f"**{'Parameters' if title == 'Args' else title}:**\n", *lines]) + "\n"

    text = inspect.cleandoc(docstring or "") + "\n"
    return re.sub(r"^(Args|Attributes|Returns|Yields|Raises):\n((?:    .*\n)+)", section, text, flags=re.M)


def _describe(heading: str, thing: type | Callable) -> list[str]:
    name = thing.__name__
    if not isinstance(thing, type):
        return [f"## {heading}\n", _signature(name, thing), _markdown(thing.__doc__)]
    parts = [f"## {heading}\n"]
    node = _definition(thing)
    assert isinstance(node, ast.ClassDef)
    has_init = any(isinstance(item, ast.FunctionDef) and item.name == "__init__" for item in node.body)
    keys = [ast.unparse(item) for item in node.body if isinstance(item, ast.AnnAssign)]
    if has_init and thing not in (hf_detect.Detector, Run):  # users get these two from a function
        parts.append(_signature(name, thing.__init__))
    elif issubclass(thing, dict):
        parts.append("\n".join(["```text", *keys, "```\n"]))
    parts.append(_markdown(thing.__doc__))
    for method_name in METHODS.get(name, "").split():
        method = getattr(thing, method_name)
        parts += [f"### {name}.{method_name}\n", _signature(method_name, method), _markdown(method.__doc__)]
    return parts


def api_page() -> str:
    parts = [API_OPENING]
    for name in sorted(hf_detect.__all__, key=lambda name: (name[0].isupper(), name)):
        parts += _describe(name, getattr(hf_detect, name))
    parts += _describe("Prediction, as `Detector.predict` returns it", Prediction)
    parts += _describe("HeadAnswer, in a prediction", HeadAnswer)
    parts += _describe("DetectorOutput, as `DetectorModel.forward` returns it", DetectorOutput)
    parts += _describe("DetectorSettings, the fields of `DetectorConfig`", DetectorSettings)
    parts += _describe("Example, as a task gets its rows", Example)
    parts += _describe("Head, the base class of the heads", Head)
    parts += _describe("Run, as `recipe` yields it", Run)
    for name in tasks.__all__:
        if name not in hf_detect.__all__:
            parts += _describe(f"tasks.{name}", getattr(tasks, name))
    return "\n".join(parts)


PAGES = {"settings.md": settings_page, "api.md": api_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        Path(__file__).with_name(file_name).write_text(page(), encoding="utf-8")
