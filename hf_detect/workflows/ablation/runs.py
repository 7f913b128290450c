"""`hf-detect ablate`: train and evaluate whatever the table still lacks."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from ...data.io.reader import Data, read_as, read_examples
from ...errors import InputError
from ...output.directory import OutputDir
from ...output.model_files import has_evaluated_model
from ...settings.validation import Options
from ...tasks.options import resolve_options
from ...training.arguments import DetectorArguments
from ..evaluate import evaluate
from ..train import train_unless_finished
from .study import Study
from .table import check_metrics, render_table

logger = logging.getLogger(__name__)


def _files_of(path: Path) -> list[Path]:
    """Of a folder, only the rows of a saved data set count."""
    is_data_set = any((path / name).is_file() for name in ("state.json", "dataset_dict.json"))
    return sorted(path.rglob("data-*.arrow")) if is_data_set else [path]


def _as_words(layers: Sequence[Options]) -> list[str]:
    """Return layers of settings as the words of a command line."""
    words = []
    for layer in layers:
        for name, value in layer.items():
            if isinstance(value, list):
                words += [f"--{name}", *value]
            else:
                words.append(f"--{name}" if value is True else f"--{name}={value}")
    return words


def _folder_name(title: str, words: Sequence[str]) -> str:
    """Changes with the settings and with the content of the files that they name, so no stale run is reused."""
    digest = sha256()
    for word in (part for flag in words for part in flag.split("=", 1)):
        try:
            for path in _files_of(Path(word).expanduser()):
                with path.open("rb") as file:
                    digest.update(file_digest(file, "sha256").digest())
        except OSError:
            digest.update(json.dumps(word).encode())
    return "-".join([*re.findall(r"[a-z0-9]+", title.lower())[:8], digest.hexdigest()[:8]])


def _figures(output: Path, model: Path, location: Data) -> dict[str, Any]:
    results = model / "results"
    if location is not None:
        # Apart from the model, since this report quotes the file's texts.
        name = _folder_name(Path(location).stem, [str(location)])
        results = output / "evaluations" / model.relative_to(output) / name
        if not (results / "report.html").exists():
            evaluate(model, location, output=results)
    return json.loads((results / "metrics.json").read_bytes())


def run_ablation(location: str, output: Path, evaluate_on: Sequence[str], flags: Options) -> str:
    """Train and evaluate each variant of a study for each seed, unless that is done, and return the tables."""
    with OutputDir.open(output, [location, *evaluate_on]) as out:
        return _run_study(location, out, evaluate_on, flags)


def _run_study(location: str, out: OutputDir, evaluate_on: Sequence[str], flags: Options) -> str:
    study = Study.read(location, flags)
    folders: dict[str, Path] = {}
    names_by_run: dict[str, str] = {}
    for name, layers in study.variants.items():
        try:
            resolved = resolve_options(study.task, study.options_of(name))
            args = DetectorArguments(**resolved.arguments)
            args.check_conflicts()
        except InputError as error:
            raise InputError(f"{location}, variant {name!r}: {error}") from None
        settings = replace(resolved.run, config=None)
        twin = names_by_run.setdefault(repr((resolved.task, settings, args.to_dict())), name)
        if twin != name:
            raise InputError(f"{location}: the variants {twin!r} and {name!r} come to the same settings. Change one.")
        # A config may name files too.
        folders[name] = Path(_folder_name(name, [*_as_words(layers), str(settings.train_file), str(settings.dev_file)]))
        columns = [args.text_column] if args.text_column else resolved.task.text_columns
    for labelled in evaluate_on:
        read_examples(read_as(labelled, settings.encoding, settings.sheet), columns)
    for model in (folder / f"seed-{seed}" for folder in folders.values() for seed in study.seeds):
        if not has_evaluated_model(out.path / model):
            with out.child(model) as run:
                run.check_unchanged()

    files: Sequence[str | None] = evaluate_on or [None]
    figures: dict[str | None, dict[str, list[dict[str, Any]]]] = {
        file: {name: [] for name in folders} for file in files
    }
    # Seed by seed, so that an interrupted study has something on every variant.
    for seed in study.seeds:
        for name, folder in folders.items():
            with out.child(folder / f"seed-{seed}") as run:
                logger.info("%s, seed %d: %s", name, seed, run.path)
                train_unless_finished(study.task, study.options_of(name) | {"seed": seed}, run)
            for file in files:
                figures[file][name].append(
                    _figures(out.path, run.path, read_as(file, settings.encoding, settings.sheet))
                )
        check_metrics(study.metrics, [run for by_name in figures.values() for runs in by_name.values() for run in runs])
    return "\n\n".join(
        f"On {Path(file).name if file else 'the dev rows'}:\n\n{render_table(study.metrics, by_name)}"
        for file, by_name in figures.items()
    )
