"""Several models as one: the mean of their probabilities."""

import json
import logging
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from ..errors import InputError, check_format_version
from ..model.heads import Head, logit_columns
from ..model.scoring import Scored
from ..output.atomic import write_json
from ..output.model_files import ENSEMBLE_FILE, ONNX_FILE
from ..settings.prediction import PredictOptions
from ..utils.out_of_memory import explain_out_of_memory, is_out_of_memory
from .runtimes.base import CPU_MEMORY_ADVICE, Device, check_device
from .scorer import Scorer
from .sentences import Sentences

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

FORMAT_VERSION = 1


def write_ensemble(folder: Path, members: Sequence[Path]) -> None:
    write_json(folder / ENSEMBLE_FILE, {"format_version": FORMAT_VERSION, "members": [path.name for path in members]})


def _members(name: str | Path) -> list[str | Path]:
    if not (path := Path(name, ENSEMBLE_FILE).expanduser()).is_file():
        return [name]
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
        members = [path.parent / member for member in content["members"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Copy it again, or name each fold as a model.") from error
    check_format_version(path, version, FORMAT_VERSION)
    return list(members)


def _load_member(name: str | Path, device: Device, dtype: str) -> Scorer:
    scorer = Scorer.load(name, device, dtype)
    if not (scorer.folder / ONNX_FILE).exists():
        return scorer
    if device is not None and not str(device).startswith("cpu"):
        logger.warning("%s is an ONNX export, which runs on the CPU, and not on %s.", name, device)
    forward = explain_out_of_memory(CPU_MEMORY_ADVICE)(scorer.runtime.forward)
    return replace(scorer, runtime=replace(scorer.runtime, forward=forward))


def load_models(names: Sequence[str | Path], device: Device = None, dtype: str = "auto") -> Scorer:
    """One model, or the average of several. The output of `--folds` stands for its folds."""
    if not (expanded := [member for name in names for member in _members(name)]):
        raise InputError("Name at least one model.")
    check_device(device)
    first, *others = members = [_load_member(name, device, dtype) for name in expanded]
    if not others:
        return first
    for name, member in zip(expanded, members, strict=True):
        if _questions(member) != _questions(first):
            raise InputError(f"{name} has other heads or classes than {expanded[0]}, so they cannot be averaged.")
        if member.config.context_columns != first.config.context_columns:
            raise InputError(f"{name} reads another context than {expanded[0]}, so they cannot be averaged.")
        if member.config.main_head.fitted.accuse_below is not None:
            raise InputError(
                f"{name} has a bound on false positives or on precision, which would not hold for an average. "
                "Use it alone, or give the model that it was calibrated from."
            )
    config = deepcopy(first.config)
    config.set_heads([_mean_head(heads) for heads in zip(*(member.config.heads for member in members), strict=True)])
    config.has_unrecorded_rows = any(member.config.has_unrecorded_rows for member in members)
    cuts = {(own.config.window_length, (own.folder / "tokenizer.json").read_bytes()) for own in members}
    return Ensemble(
        first.folder, config, first.tokenizer, first.runtime, first.stamp, members=members, share_windows=len(cuts) == 1
    )


def run_where_it_fits(
    folders: Sequence[str | Path], device: Device, dtype: str, work: Callable[[Scorer], Result]
) -> Result:
    """Do `work` with a model on `device`, or on the CPU if it does not fit there.

    In training it may have been quantised, or spread over several GPUs.
    """
    from ..utils.devices import free_memory

    free_memory()
    if str(device) != "cpu":
        try:
            return work(load_models(folders, device, dtype))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
        logger.warning("The finished model does not fit on %s, so it runs on the CPU.", device)
        free_memory()
    return work(load_models(folders, "cpu", dtype))


def _questions(scorer: Scorer) -> list[Any]:
    heads = scorer.config.heads
    sentence_rules = scorer.config.reads_tokens and scorer.config.language
    return [scorer.config.task, sentence_rules, *((type(h), h.name, h.labels, h.parent, h.detects) for h in heads)]


def _mean_head(heads: Sequence[Head]) -> Head:
    """Thresholds are averaged over the models that have them."""

    def mean(values: Sequence[Any]) -> Any:
        return np.mean(given, axis=0).tolist() if (given := [value for value in values if value is not None]) else None

    decodings = [head.fitted.decoding for head in heads if head.fitted.decoding]
    return heads[0].with_fitted(
        temperature=1.0,
        thresholds=mean([head.fitted.thresholds for head in heads]),
        override_threshold=mean([head.fitted.override_threshold for head in heads]),
        decoding=decodings[0] | {"thresholds": mean([own["thresholds"] for own in decodings])} if decodings else None,
    )


@dataclass(slots=True)
class _Averaged(Scored):
    by_member: Sequence[Scored] = ()


@dataclass(frozen=True)
class Ensemble(Scorer):
    members: Sequence[Scorer] = ()
    share_windows: bool = True

    @property
    def folders(self) -> list[Path]:
        return [member.folder for member in self.members]

    def check_folder_is_as_loaded(self) -> None:
        for member in self.members:
            member.check_folder_is_as_loaded()

    def _mean_logits(self, by_member: Sequence[np.ndarray]) -> np.ndarray:
        """The logits whose probabilities are the mean of the members' own."""
        parts = []
        for index, columns in enumerate(logit_columns(self.config.heads).values()):
            temperatures = [member.config.heads[index].fitted.temperature for member in self.members]
            tempered = [logits[:, columns] / own for logits, own in zip(by_member, temperatures, strict=True)]
            parts.append(self.config.heads[index].mean_logits(np.stack(tempered)))
        return np.concatenate(parts, axis=-1)

    def tokenised(self, buffer: Sequence[str]) -> Any:
        return [member.tokenised(buffer) for member in self.members]

    def run(self, tokenised: Any) -> Any:
        return list(map(Scorer.run, self.members, tokenised))

    def joined(self, tokenised: Any, outputs: Any) -> list[Scored]:
        """The embedding is the first model's. A text that is empty to any model is empty."""
        by_member = list(map(Scorer.joined, self.members, tokenised, outputs))
        means = self._mean_logits([np.array([item.logits for item in scored]) for scored in by_member])
        averaged: list[Scored] = []
        for logits, items in zip(means, zip(*by_member, strict=True), strict=True):
            spans = max((item.spans for item in items), key=len) if all(item.spans for item in items) else []
            if len(spans) < 2:
                window_logits = logits[None][: len(spans)]
            elif all(item.spans == spans for item in items):
                window_logits = self._mean_logits([item.window_logits for item in items])
            else:
                window_logits = logits[None][:0]
            is_unknown = any(item.is_unknown for item in items)
            averaged.append(_Averaged(logits, items[0].embedding, spans, window_logits, is_unknown, by_member=items))
        return averaged

    def sentences(self, buffer: Sequence[str], scored: Sequence[Any]) -> list[Sentences]:
        averaged, by_member = [], zip(self.members, zip(*(item.by_member for item in scored), strict=True), strict=True)
        for own in zip(*(member.sentences(buffer, items) for member, items in by_member), strict=True):
            is_empty = not all(found.ranges for found in own)
            scores = np.zeros(0) if is_empty else np.mean([found.scores for found in own], axis=0)
            averaged.append(Sentences([] if is_empty else own[0].ranges, scores))
        return averaged

    def checking(self, check: Callable[[], None]) -> Self:
        return replace(self, members=[member.checking(check) for member in self.members])

    def check_options(self, options: PredictOptions) -> None:
        if options.windows and not self.share_windows:
            raise InputError("These models cut texts into different windows. Ask for the windows of one at a time.")
        super().check_options(options)
