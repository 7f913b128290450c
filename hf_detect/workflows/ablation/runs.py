"""`hf-detect ablate`: train and evaluate each variant of a study with each seed, keeping the runs that are finished."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import file_digest, sha256
from os import PathLike, fspath
from pathlib import Path

from ...data.io.reader import Data, read_as, read_examples
from ...errors import InputError
from ...output.directory import OutputDir
from ...output.model_files import has_evaluated_model
from ...settings.training import RunSettings
from ...settings.validation import Options
from ...tasks.options import resolve_options
from ...training.arguments import DetectorArguments
from ...utils.processes import preserving_global_state
from ..evaluate import evaluate
from ..train import train_unless_finished
from .study import Study
from .table import RunMetrics, check_metrics, render_table

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Variant:
    """A variant whose settings have been checked.

    Attributes:
        folder: The folder of its runs, within the study's.
        text_columns: The columns that may hold the texts, in order of preference.
    """

    name: str
    folder: Path
    settings: RunSettings
    text_columns: Sequence[str]

    def run_folder(self, seed: int) -> Path:
        """Return the folder of its run with this seed, within the study's."""
        return self.folder / f"seed-{seed}"


@preserving_global_state()
def ablate(
    file: str | Path,
    *,
    output: str | Path,
    evaluate_on: str | Path | Sequence[str | Path] = (),
    typed_flags: Sequence[str] | None = None,
    **flags: object,
) -> str:
    """Train and evaluate each variant of a study with each seed, as `hf-detect ablate` does.

    Finished runs are kept, and a call that is repeated trains only what has changed. A run is known by the content of
    its files, so rows must be given as files, and not as tables in memory.

    Args:
        file: The study's YAML file.
        output: The folder of the runs.
        evaluate_on: Labelled files, each of which gets a table. Without any, the table is of each run's dev rows.
        typed_flags: The command gives `flags` here as they were spelled, since the runs' folders are named after that.
            By default it is their plain spelling, such as `["--max_steps", "100"]`.
        **flags: Training flags for every run. `encoding` and `sheet` also hold for `evaluate_on`.

    Returns:
        The tables of metrics that the command prints, in Markdown.
    """
    location = fspath(file)
    evaluate_on = _paths("evaluate_on", evaluate_on)
    flags = {name: value for name, value in flags.items() if value is not None}
    if typed_flags is None:
        typed_flags = [word for name, value in flags.items() for word in _as_typed(name, value)]
    with OutputDir.open(Path(output).expanduser(), [location, *evaluate_on]) as out:
        study = Study.read(location, flags)
        variants = _checked_variants(study, location, typed_flags)
        files = _checked_files(evaluate_on, variants[-1])
        _check_unfinished_runs(out, variants, study.seeds)
        metrics = _train_and_evaluate(study, variants, out, files)
    tables = []
    for name, runs_by_variant in metrics.items():
        title = Path(name).name if name else "the dev rows"
        tables.append(f"On {title}:\n\n{render_table(study.metrics, runs_by_variant)}")
    return "\n\n".join(tables)


def _paths(name: str, value: object) -> list[str]:
    """Return one path or several as a list. Raise an `InputError` for rows in memory."""
    entries = value if isinstance(value, list | tuple) else [value]
    paths = [fspath(entry) for entry in entries if isinstance(entry, str | PathLike)]
    if len(paths) < len(entries):
        raise InputError(f"An ablation knows its runs by their files. Save the rows of {name}, and give that path.")
    return paths


def _as_typed(name: str, value: object) -> list[str]:
    """Return a keyword argument as the words of its flag, so that the function and the command share their runs."""
    if name.endswith("_file"):
        return [f"--{name}", *_paths(name, value)]
    if value is True:
        return [f"--{name}"]
    entries = value if isinstance(value, list | tuple) else [value]
    words = [
        fspath(entry) if isinstance(entry, str | PathLike) else json.dumps(entry, default=str) for entry in entries
    ]
    return [f"--{name}", *words]


def _checked_variants(study: Study, location: str, typed_flags: Sequence[str]) -> list[_Variant]:
    """Return the study's variants. Raise an `InputError` if one has invalid settings, or those of another."""
    variants = []
    names_by_settings: dict[str, str] = {}
    for name, changes in study.variants.items():
        try:
            resolved = resolve_options(study.task, study.options_of(name))
            args = DetectorArguments(**resolved.arguments)
            args.check_conflicts()
        except InputError as error:
            raise InputError(f"{location}, variant {name!r}: {error}") from None
        settings = replace(resolved.run, config=None)
        twin = names_by_settings.setdefault(repr((resolved.task, settings, args.to_dict() | {"derived": None})), name)
        if twin != name:
            raise InputError(f"{location}: the variants {twin!r} and {name!r} come to the same settings. Change one.")
        words = [*_as_words(study.shared), *typed_flags, *_as_words(changes)]
        # The files are listed once more, because a config may be what names them.
        folder = _folder_name(name, [*words, str(settings.train_file), str(settings.dev_file)])
        columns = [args.text_column] if args.text_column else resolved.task.text_columns
        variants.append(_Variant(name, Path(folder), settings, columns))
    return variants


def _checked_files(evaluate_on: Sequence[str], variant: _Variant) -> dict[str | None, Data]:
    """Return the files to evaluate on by their names, with `None` for the dev rows.

    Each is read once as `variant` reads its files, so that a fault shows before any training.
    """
    files: dict[str | None, Data] = {}
    for name in evaluate_on:
        files[name] = read_as(name, variant.settings.encoding, variant.settings.sheet)
        read_examples(files[name], variant.text_columns)
    return files or {None: None}


def _check_unfinished_runs(out: OutputDir, variants: Sequence[_Variant], seeds: Sequence[int]) -> None:
    """Raise an `InputError` if a run that is still to be trained would replace files that were changed."""
    for variant in variants:
        for seed in seeds:
            folder = variant.run_folder(seed)
            if not has_evaluated_model(out.path / folder):
                with out.child(folder) as run:
                    run.check_unchanged()


def _train_and_evaluate(
    study: Study, variants: Sequence[_Variant], out: OutputDir, files: dict[str | None, Data]
) -> dict[str | None, dict[str, list[RunMetrics]]]:
    """Return the metrics of every run: by the name of the file, then by variant, with one entry for each seed."""
    metrics: dict[str | None, dict[str, list[RunMetrics]]] = {}
    for name in files:
        metrics[name] = {variant.name: [] for variant in variants}
    # Seed by seed, so that an interrupted study has something on every variant.
    for seed in study.seeds:
        for variant in variants:
            with out.child(variant.run_folder(seed)) as run:
                logger.info("%s, seed %d: %s", variant.name, seed, run.path)
                train_unless_finished(study.task, study.options_of(variant.name) | {"seed": seed}, run)
            for name, file in files.items():
                metrics[name][variant.name].append(_metrics_of(out.path, run.path, file))
        so_far = [entry for by_variant in metrics.values() for entries in by_variant.values() for entry in entries]
        check_metrics(study.metrics, so_far)
    return metrics


def _metrics_of(output: Path, model: Path, file: Data) -> RunMetrics:
    """Return a model's metrics on a file, evaluating it if need be. Without a file, they are of its dev rows."""
    results = model / "results"
    if file is not None:
        # Kept apart from the model, since this report quotes the file's texts.
        name = _folder_name(Path(file).stem, [str(file)])
        results = output / "evaluations" / model.relative_to(output) / name
        if not (results / "report.html").exists():
            evaluate(model, file, output=results)
    return json.loads((results / "metrics.json").read_bytes())


def _as_words(settings: Options) -> list[str]:
    """Return settings from a study's file as the words of a command line."""
    words: list[str] = []
    for name, value in settings.items():
        words += [f"--{name}", *value] if isinstance(value, list) else [f"--{name}={value}"]
    return words


def _folder_name(title: str, words: Sequence[str]) -> str:
    """Return a name made of the title and a digest of the words of a command line.

    A word that names a file counts by the file's content, so no stale run is reused. Studies on disk are found by
    this name, so the digest must stay as it is.
    """
    digest = sha256()
    for word in words:
        for part in word.split("=", 1):
            try:
                for path in _files_of(Path(part).expanduser()):
                    with path.open("rb") as file:
                        digest.update(file_digest(file, "sha256").digest())
            except OSError:  # it names no file
                digest.update(json.dumps(part).encode())
    return "-".join([*re.findall(r"[a-z0-9]+", title.lower())[:8], digest.hexdigest()[:8]])


def _files_of(path: Path) -> list[Path]:
    """Return the files that hold the rows of a saved `Dataset`, or for any other path, the path itself."""
    is_dataset = any((path / name).is_file() for name in ("state.json", "dataset_dict.json"))
    return sorted(path.rglob("data-*.arrow")) if is_dataset else [path]
