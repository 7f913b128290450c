"""Loading one model or several, and `Ensemble`, which averages the probabilities of several."""

import json
import logging
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeVar, cast

import numpy as np

from ..errors import InputError, check_format_version
from ..model.heads import Head, logit_columns
from ..model.scoring import Outputs, Scored, Scoring
from ..model.settings import DetectorSettings
from ..output.atomic import write_json
from ..output.model_files import ENSEMBLE_FILE, ONNX_FILE
from ..settings.prediction import PredictOptions
from ..utils.out_of_memory import explain_out_of_memory, is_out_of_memory
from .runtimes.base import CPU_MEMORY_ADVICE, Device, check_device
from .scorer import Scorer
from .sentences import Sentences

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
Threshold = TypeVar("Threshold", bound=float | list[float])

FORMAT_VERSION = 1


@dataclass(slots=True)
class _AveragedScored(Scored):
    """An ensemble's result for one text. It keeps each member's result, from which sentences are scored."""

    by_member: Sequence[Scored] = ()


@dataclass(frozen=True)
class Ensemble(Scorer):
    """A scorer whose probabilities are the mean of its members' probabilities.

    Its embeddings are the first member's. A text that is empty to any member counts as empty.

    Attributes:
        have_same_windows: All members split texts into the same windows, whose scores can then be averaged too.
    """

    members: Sequence[Scorer] = ()
    have_same_windows: bool = True

    @property
    def folders(self) -> list[Path]:
        return [member.folder for member in self.members]

    def check_folder_is_as_loaded(self) -> None:
        for member in self.members:
            member.check_folder_is_as_loaded()

    def tokenise(self, buffer: Sequence[str]) -> list[Scoring]:
        return [member.tokenise(buffer)[0] for member in self.members]

    def run(self, tokenised: Sequence[Scoring]) -> list[Outputs]:
        return [member.run([scoring])[0] for member, scoring in zip(self.members, tokenised, strict=True)]

    def join_windows(self, tokenised: Sequence[Scoring], outputs: Sequence[Outputs]) -> list[Scored]:
        by_member = [scoring.join_windows(output) for scoring, output in zip(tokenised, outputs, strict=True)]
        mean_logits = self._mean_logits([np.array([scored.logits for scored in buffer]) for buffer in by_member])
        by_text = zip(*by_member, strict=True)
        return [self._average_text(logits, results) for logits, results in zip(mean_logits, by_text, strict=True)]

    def _mean_logits(self, by_member: Sequence[np.ndarray]) -> np.ndarray:
        """Return the logits whose probabilities are the mean of the members', each after its temperature."""
        by_head = []
        for index, columns in enumerate(logit_columns(self.config.heads).values()):
            tempered = [
                member.config.heads[index].scaled(logits[:, columns])
                for logits, member in zip(by_member, self.members, strict=True)
            ]
            by_head.append(self.config.heads[index].mean_logits(np.stack(tempered)))
        return np.concatenate(by_head, axis=-1)

    def _average_text(self, logits: np.ndarray, by_member: Sequence[Scored]) -> Scored:
        """Combine the members' results for one text, whose logits have been averaged already."""
        member_spans = [scored.spans for scored in by_member]
        spans = max(member_spans, key=len) if all(member_spans) else []
        if len(spans) == 1:
            window_logits = logits[None]
        elif spans and all(other == spans for other in member_spans):
            window_logits = self._mean_logits([scored.window_logits for scored in by_member])
        else:  # the text is empty, or the members' windows differ
            window_logits = logits[None][:0]
        is_unknown = any(scored.is_unknown for scored in by_member)
        # A text is in the ensemble's scope if it is in that of any member that has one.
        pairs = zip(by_member, self.members, strict=True)
        reasons = [scored.outside_scope for scored, member in pairs if member.config.scope] or [()]
        outside = [flag for flag in reasons[0] if all(flag in others for others in reasons)]
        return _AveragedScored(logits, by_member[0].embedding, spans, window_logits, is_unknown, (), outside, by_member)

    def sentences(self, buffer: Sequence[str], scored: Sequence[Scored]) -> list[Sentences]:
        averaged = cast(Sequence[_AveragedScored], scored)
        by_member = [
            member.sentences(buffer, [result.by_member[index] for result in averaged])
            for index, member in enumerate(self.members)
        ]
        return [_mean_sentences(of_one_text) for of_one_text in zip(*by_member, strict=True)]

    def with_stop_check(self, check: Callable[[], None]) -> Self:
        return replace(self, members=[member.with_stop_check(check) for member in self.members])

    def check_options(self, options: PredictOptions) -> None:
        if options.windows and not self.have_same_windows:
            raise InputError("These models split texts into different windows. Ask for the windows of one at a time.")
        super().check_options(options)


def _mean_sentences(by_member: Sequence[Sentences]) -> Sentences:
    """Average the members' scores for the sentences of one text."""
    if not all(sentences.ranges for sentences in by_member):
        return Sentences.empty()
    return Sentences(by_member[0].ranges, np.mean([sentences.scores for sentences in by_member], axis=0))


def _mean_threshold(thresholds: Sequence[Threshold | None]) -> Threshold | None:
    """Return the mean of those thresholds, or lists of thresholds, that are not `None`."""
    given = [threshold for threshold in thresholds if threshold is not None]
    return np.mean(np.array(given), axis=0).tolist() if given else None


def _mean_head(heads: Sequence[Head]) -> Head:
    """Return the ensemble's version of one head. Its thresholds are averaged over the members that have them."""
    decodings = [head.fitted.decoding for head in heads if head.fitted.decoding]
    mean_decoding = None
    if decodings:
        mean_decoding = decodings[0].copy()
        mean_decoding["thresholds"] = np.mean([decoding["thresholds"] for decoding in decodings], axis=0).tolist()
    return heads[0].with_fitted(
        bias=None,  # each member's bias and temperature are applied before averaging
        temperature=1.0,
        thresholds=_mean_threshold([head.fitted.thresholds for head in heads]),
        override_threshold=_mean_threshold([head.fitted.override_threshold for head in heads]),
        decoding=mean_decoding,
    )


def _output_layout(config: DetectorSettings) -> list[object]:
    """Return what must be equal in models whose outputs are averaged: the task, the heads and the sentence rules."""
    sentence_language = config.language if config.reads_tokens else None
    heads = [(type(head), head.name, head.labels, head.parent, head.detects) for head in config.heads]
    return [config.task, sentence_language, heads]


def _check_can_average(names: Sequence[str | Path], members: Sequence[Scorer]) -> None:
    """Raise an `InputError` if these models' probabilities cannot be averaged."""
    first = members[0].config
    for name, member in zip(names, members, strict=True):
        if _output_layout(member.config) != _output_layout(first):
            raise InputError(f"{name} has other heads or classes than {names[0]}, so they cannot be averaged.")
        if member.config.context_columns != first.context_columns:
            raise InputError(f"{name} reads another context than {names[0]}, so they cannot be averaged.")
        if member.config.main_head.fitted.accuse_below is not None:
            raise InputError(
                f"{name} has a calibrated threshold, which would not hold for an average. "
                "Use it alone, or give the model that it was calibrated from."
            )


def _ensemble_of(members: Sequence[Scorer]) -> Ensemble:
    first = members[0]
    config = deepcopy(first.config)
    by_head = zip(*(member.config.heads for member in members), strict=True)
    config.set_heads([_mean_head(heads) for heads in by_head])
    config.has_unrecorded_rows = any(member.config.has_unrecorded_rows for member in members)
    config.familiar = None
    # Members would otherwise differ in which texts they split into passages, and how.
    lengths = [(member.config.long_words, member.config.passage_words) for member in members]
    config.long_words, config.passage_words = min(filter(any, lengths), default=(0, 0))
    for member in members:
        member.config.long_words = config.long_words
        member.config.passage_words = config.passage_words
    windowings = {(member.config.window_length, (member.folder / "tokenizer.json").read_bytes()) for member in members}
    return Ensemble(
        first.folder,
        config,
        first.tokenizer,
        first.runtime,
        first.stamp,
        members=members,
        have_same_windows=len(windowings) == 1,
    )


def write_ensemble(folder: Path, members: Sequence[Path]) -> None:
    """Write the file that makes `folder` load as the average of `members`, which are its subfolders."""
    write_json(folder / ENSEMBLE_FILE, {"format_version": FORMAT_VERSION, "members": [path.name for path in members]})


def _member_names(name: str | Path) -> Sequence[str | Path]:
    """Return the members' folders if `name` is an ensemble's folder, and otherwise just `name`."""
    path = Path(name, ENSEMBLE_FILE).expanduser()
    if not path.is_file():
        return [name]
    try:
        content = json.loads(path.read_bytes())
        version = int(content["format_version"])
        members = [path.parent / member for member in content["members"]]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Copy it again, or name each fold as a model.") from error
    check_format_version(path, version, FORMAT_VERSION)
    return members


def _load_member(name: str | Path, device: Device, dtype: str) -> Scorer:
    """Load one model. For an ONNX export, warn if `device` is not the CPU, and add advice on running out of memory."""
    scorer = Scorer.load(name, device, dtype)
    if not (scorer.folder / ONNX_FILE).exists():
        return scorer
    if device is not None and not str(device).startswith("cpu"):
        logger.warning("%s is an ONNX export, which runs on the CPU, and not on %s.", name, device)
    forward = explain_out_of_memory(CPU_MEMORY_ADVICE)(scorer.runtime.forward)
    return replace(scorer, runtime=replace(scorer.runtime, forward=forward))


def load_models(names: Sequence[str | Path], device: Device = None, dtype: str = "auto") -> Scorer:
    """Load one model, or an `Ensemble` of several. The output folder of `--folds` stands for all of its folds."""
    member_names = [member for name in names for member in _member_names(name)]
    if not member_names:
        raise InputError("Name at least one model.")
    check_device(device)
    members = [_load_member(name, device, dtype) for name in member_names]
    if len(members) == 1:
        return members[0]
    _check_can_average(member_names, members)
    return _ensemble_of(members)


def run_where_it_fits(
    folders: Sequence[str | Path], device: Device, dtype: str, work: Callable[[Scorer], Result]
) -> Result:
    """Load the models on `device` and return `work(scorer)`. If memory runs out there, do it again on the CPU.

    A model that has just been trained may not fit, since in training it may have been quantised or sharded.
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
