"""From labelled rows to the datasets that the trainer reads."""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow
import torch
from datasets import Dataset
from transformers import PreTrainedTokenizerBase

from ..data.cleaning import build_cleaner, clean_texts, rebuild_tokenizer
from ..data.io.reader import Example
from ..data.labels.gold import LabelledRows, training_targets
from ..data.splits import GROUP_COLUMN, related_rows
from ..errors import InputError
from ..generation.augmentation import augment_rows
from ..model.backbones import TOKEN_INPUTS
from ..model.configuration import DetectorConfig
from ..model.context import context_of, in_context
from ..model.excerpts import Range
from ..model.heads import HeadLoss
from ..model.losses import DetectorLoss
from ..model.prose import as_judged
from ..model.scoring import windows_to_score
from ..model.texts import buffers, encodable
from ..model.windows import Window, is_mostly_unknown, split_windows
from ..tasks.rows import judged_rows
from ..tasks.split import Split
from .arguments import DetectorArguments
from .batches import FILLER, TOKEN_LABELS
from .contrastive import CONTRASTIVE_LABELS, check_contrastive_labels, contrastive_labels
from .crops import Passage, draw_crops
from .distributed import on_main_process
from .windows import IS_PASSAGE, TEXT_INDEX, WINDOW_TOKENS

logger = logging.getLogger(__name__)

# A user's column of one of these names would be taken for ours.
RESERVED = {*TOKEN_INPUTS, "attention_mask", "labels", CONTRASTIVE_LABELS, FILLER, TOKEN_LABELS}
RESERVED |= {TEXT_INDEX, WINDOW_TOKENS, IS_PASSAGE}
NAMING_ROWS = 100
MAX_REPEATED_CHARACTERS = 2000

# Columns of a dataset, with an array for each of its rows.
Encoded = dict[str, list[np.ndarray] | np.ndarray]


class _CropWindow(NamedTuple):
    """One window of a crop.

    Attributes:
        origin: The index of the passage that the crop comes from.
        token_labels: For each token, 1 in a span, 0 outside, and NaN for a special token.
    """

    origin: int
    input_ids: np.ndarray
    token_labels: np.ndarray


class Preprocessor:
    """Turns rows into datasets of `input_ids`, flat float `labels`, and the rows' other columns."""

    def __init__(
        self,
        config: DetectorConfig,
        backbone_tokenizer: PreTrainedTokenizerBase,
        args: DetectorArguments,
        split: Split | None = None,
    ) -> None:
        self.config = config
        # With the lengths of the training texts, which decide when the finished model reads a text in passages.
        self._scoring_config = copy(config)
        if split is not None:
            self._scoring_config.update(split.scope_fields)
        self.heads = config.heads
        self.args = args
        self._cleaner = build_cleaner(config.cleaning, config.undo_evasion, config.undo_respelling)
        self.tokenizer = rebuild_tokenizer(backbone_tokenizer, config.window_length, self._cleaner)
        # Cleaning comes before augmentation and not again after it, where it would strip what AEDA adds.
        self._plain_tokenizer = rebuild_tokenizer(backbone_tokenizer, config.window_length)

    def targets(self, rows: LabelledRows) -> np.ndarray:
        """Return each row's targets, laid out like the logits."""
        return training_targets(self.heads, rows.gold, soft=self.args.labels == "soft")

    def loss(self, split: Split | None) -> DetectorLoss:
        """Return the loss of all heads, with classes balanced by their frequencies among the training rows."""
        losses = {head.name: self.config.losses.get(head.name, HeadLoss()) for head in self.heads}
        if self.args.label_smoothing_factor:
            losses = {name: replace(loss, smoothing=self.args.label_smoothing_factor) for name, loss in losses.items()}
        # A teacher's scores are balanced already, and doing it twice would make rare classes common.
        if split is None or split.data.plan.teacher is not None:
            return DetectorLoss(self.heads, losses)
        return DetectorLoss(self.heads, losses, torch.from_numpy(self.targets(split.train)))

    def for_training(self, split: Split, augment: bool = False) -> tuple[Dataset, str]:
        """Return the training dataset, and a digest of its texts and labels for the run's fingerprint.

        Args:
            augment: Add the variants that `--augment` asks for, which can take long and load other models.
        """
        args = self.args
        rows = split.train
        labels = self.targets(rows)
        label_bytes = np.nan_to_num(labels, nan=-1).tobytes()
        teacher = split.data.plan.teacher
        if teacher is not None:
            labels = teacher.targets(rows.examples, labels, split.unlabelled.examples)
            rows = rows.followed_by(split.unlabelled)
            label_bytes += teacher.digest.encode()
        # Stored fingerprints are of the whole texts, with their respelling left in.
        cleaner = build_cleaner(self.config.cleaning, self.config.undo_evasion, undo_respelling=False)
        as_spelt = clean_texts(rows.examples, cleaner)
        digest = sha256("\n".join(as_spelt).encode() + label_bytes).hexdigest()
        if self.config.context_columns:
            digest = sha256(json.dumps([digest, *map(context_of, as_spelt)]).encode()).hexdigest()
        by_row = {"labels": labels}
        if split.fold_of_row is not None:
            by_row[TEXT_INDEX] = np.arange(len(rows))
        if args.contrastive_weight:
            by_row[CONTRASTIVE_LABELS] = contrastive_labels(self.heads, rows, args.contrastive_column)
            check_contrastive_labels(by_row[CONTRASTIVE_LABELS], args.train_batch_size)
        spans = rows.gold[self.heads[0].name].spans
        if spans is not None:
            digest = sha256(f"{digest}{spans}".encode()).hexdigest()
        rows = judged_rows(self.config, rows)
        spans = rows.gold[self.heads[0].name].spans
        if spans is not None:
            origins, encoded = self._with_spans(rows, spans)
        else:
            origins, encoded = self._with_variants(rows, clean_texts(rows.examples, self._cleaner), augment)
        columns = {name: values[origins] for name, values in by_row.items()}
        user_columns = _user_columns(rows.examples, origins)
        return Dataset.from_dict({**columns, **user_columns, **encoded}), digest

    def _with_variants(self, rows: LabelledRows, texts: list[str], augment: bool) -> tuple[list[int], Encoded]:
        """Tokenise the texts, with their augmented variants and in crops if those are asked for.

        Returns:
            For each sequence, the index of the row that it comes from; and the column `input_ids`.
        """
        args = self.args
        origins = list(range(len(texts)))
        if augment:
            sources = [example.row for example in rows.examples]
            variants = on_main_process(args, partial(augment_rows, texts, sources, args, args.seed))
            added = [(row, text) for by_row in variants.values() for row, text in enumerate(by_row) if text.strip()]
            origins += [row for row, _ in added]
            texts = texts + [text for _, text in added]
        # The originals were warned of when they were first tokenised.
        role = None if augment else "training"
        contexts = [context_of(texts[row]) for row in origins]
        if not args.crops:
            by_text = self._token_ids(list(map(in_context, texts, contexts)), role)
            of_windows = [origin for origin, windows in zip(origins, by_text, strict=True) for _ in windows]
            return of_windows, {"input_ids": [ids for windows in by_text for ids in windows]}
        crops = draw_crops([Passage.from_text(text) for text in texts], None, self.config, args)
        windows = list(self._windows(crops, self._plain_tokenizer, role, contexts))
        return [origins[window.origin] for window in windows], {"input_ids": [window.input_ids for window in windows]}

    def _with_spans(self, rows: LabelledRows, spans: Sequence[list[Range] | None]) -> tuple[list[int], Encoded]:
        """Tokenise rows that have spans, where a sequence's label depends on which of the row's words it holds.

        Returns:
            For each sequence, the index of the row that it comes from; and the columns `input_ids`, `labels` and, if
            the model scores tokens, `token_labels`.
        """
        args = self.args
        if args.augmentation_methods:
            raise InputError("--augment rewrites texts, which would move their spans. Leave it out, and use --crops.")
        passages = [
            Passage.from_text(example.text, row_spans) for example, row_spans in zip(rows.examples, spans, strict=True)
        ]
        groups = related_rows(rows.examples, args.group_column or GROUP_COLUMN)
        crops = draw_crops(passages, groups, self.config, args) if args.crops else enumerate(passages)
        windows = list(self._windows(crops, self.tokenizer, "training"))
        encoded: Encoded = {
            "input_ids": [window.input_ids for window in windows],
            "labels": np.array([_text_target(window.token_labels) for window in windows], dtype=np.float32),
        }
        if self.config.reads_tokens:
            encoded[TOKEN_LABELS] = [window.token_labels for window in windows]
        return [window.origin for window in windows], encoded

    def _windows(
        self,
        crops: Iterable[tuple[int, Passage]],
        tokenizer: PreTrainedTokenizerBase,
        role: str | None,
        contexts: Sequence[str | None] = (),
    ) -> Iterator[_CropWindow]:
        """Tokenise crops, each given with its passage's index. A crop that is longer than a window yields several."""
        crop_count = 0
        unknown = 0
        for buffer in buffers(crops, lambda indexed: indexed[1].text):
            texts = [in_context(crop.text.rstrip(), contexts[index] if contexts else None) for index, crop in buffer]
            windows_by_crop = split_windows(texts, tokenizer, self.config.window_length)
            for (index, crop), windows in zip(buffer, windows_by_crop, strict=True):
                crop_count += 1
                if is_mostly_unknown([window.encoding for window in windows], tokenizer.unk_token_id):
                    unknown += 1
                in_span = crop.characters_in_span()
                for window in windows:
                    last_characters = np.array(window.encoding.offsets)[:, 1] - 1
                    labels = np.where(window.encoding.special_tokens_mask, np.nan, in_span[last_characters])
                    yield _CropWindow(index, np.array(window.token_ids, dtype=np.int32), labels.astype(np.float32))
        if role:
            _warn_of_unknown(unknown, crop_count, role)

    def for_evaluation(self, rows: LabelledRows) -> Dataset:
        """Return the dataset of labelled dev rows."""
        return self.for_scoring(rows.examples, self.targets(rows), "dev")

    def for_scoring(self, examples: Sequence[Example], targets: np.ndarray | None, role: str) -> Dataset:
        """Return a dataset of the windows that `predict` would score, with `labels` if `targets` are given.

        Args:
            role: What warnings call these texts, such as "dev".
        """
        ids = []
        origins = []
        is_passage = []
        unknown = 0
        empty = 0
        for buffer in buffers(enumerate(examples), lambda indexed: indexed[1].text):
            texts = as_judged(self.config, [example.text for _, example in buffer])
            scored = windows_to_score(texts, self.tokenizer, self._scoring_config)
            for (index, _), windows, is_in_passages in zip(buffer, *scored, strict=True):
                of_text = self._ids_of(windows)
                ids += of_text
                origins += [index] * len(of_text)
                is_passage += [is_in_passages] * len(of_text)
                unknown += is_mostly_unknown([window.encoding for window in windows], self.tokenizer.unk_token_id)
                empty += not windows
        _warn_of_unknown(unknown, len(examples), role)
        if empty:
            logger.warning("%d of %d %s texts are empty, so their scores mean nothing.", empty, len(examples), role)
        columns = {"input_ids": ids, TEXT_INDEX: origins, WINDOW_TOKENS: list(map(len, ids)), IS_PASSAGE: is_passage}
        if targets is not None:
            columns["labels"] = list(targets[origins])
        return Dataset.from_dict({**columns, **_user_columns(examples, origins)})

    def _ids_of(self, windows: Sequence[Window]) -> list[np.ndarray]:
        """Return the token ids of a text's windows. An empty text gets one, of only the special tokens."""
        ids = [window.token_ids for window in windows]
        if not ids:
            ids = [self._plain_tokenizer("")["input_ids"] or [self.tokenizer.pad_token_id]]
        return [np.array(of_window, dtype=np.int32) for of_window in ids]

    def _token_ids(self, texts: Sequence[str], role: str | None) -> list[list[np.ndarray]]:
        """Return the token ids of each training text's windows, or without `--all_windows` of only its first.

        Args:
            role: What warnings call these texts. With `None` there are no warnings.
        """
        length = self.config.window_length
        ids = []
        truncated = 0
        unknown = 0
        for buffer in buffers(texts, str):
            for windows in split_windows(buffer, self._plain_tokenizer, length):
                kept = windows if self.args.all_windows else windows[:1]
                ids.append(self._ids_of(kept))
                truncated += len(kept) < len(windows)
                unknown += is_mostly_unknown([window.encoding for window in kept], self.tokenizer.unk_token_id)
        if role is None:
            return ids
        if truncated:
            message = "%d of %d %s texts are over %d tokens. Training sees their start, unless you give --all_windows."
            logger.warning(message, truncated, len(texts), role, length)
        _warn_of_unknown(unknown, len(texts), role)
        return ids


def _warn_of_unknown(unknown: int, count: int, role: str) -> None:
    if unknown:
        message = "In %d of %d %s texts, the tokenizer knows under half of the tokens. Choose another backbone."
        logger.warning(message, unknown, count, role)


def _text_target(token_labels: np.ndarray) -> list[float]:
    """Return a window's target: negative if no token lies in a span, and positive if at least half do.

    Anything between has no target, since it would train the head to flag a text on little evidence.
    """
    in_span = np.nansum(token_labels)
    if not in_span:
        return [1, 0]
    if in_span >= np.isfinite(token_labels).sum() / 2:
        return [0, 1]
    return [math.nan, math.nan]


def _cells(examples: Sequence[Example], origins: Sequence[int], column: str) -> list[object]:
    """Return the cell of each sequence's row. A long text is not repeated for each of its windows, to save memory."""
    cells = []
    for previous, row in pairwise([-1, *origins]):
        cell = examples[row].row.values.get(column)
        is_long_repeat = row == previous and isinstance(cell, str) and len(cell) > MAX_REPEATED_CHARACTERS
        cells.append("" if is_long_repeat else cell)
    return cells


def _user_columns(examples: Sequence[Example], origins: Sequence[int]) -> dict[str, pyarrow.Array]:
    """Return the columns of the user's rows, which every batch carries for a custom loss to read.

    Args:
        origins: For each sequence, the index of the example that it comes from.
    """
    # A sparse file may have any number of keys, so only the first rows name the columns.
    first_rows = [examples[row].row for row in origins[:NAMING_ROWS]]
    names = dict.fromkeys(name for row in first_rows for name in row.values if name not in RESERVED)
    return {encodable(name): _arrow_column(_cells(examples, origins, name)) for name in names}


def _as_number(cell: object) -> object:
    """Return NaN for a gap and an integer for a bool, so that either can share a column with numbers."""
    if cell is None:
        return math.nan
    return int(cell) if isinstance(cell, bool) else cell


def _arrow_column(cells: list[object]) -> pyarrow.Array:
    """Return the cells as an Arrow array. Gaps among numbers become NaN, and what Arrow cannot hold becomes JSON."""
    types = set(map(type, cells))
    if len(types) > 1 and types <= {int, float, bool, type(None)}:
        cells = [_as_number(cell) for cell in cells]
    if dict not in types:
        with suppress(pyarrow.ArrowException, OverflowError, UnicodeError):
            return pyarrow.array([encodable(cell) if isinstance(cell, str) else cell for cell in cells])
    return pyarrow.array([json.dumps(cell, default=str) for cell in cells])
