"""From labelled rows to the datasets that the trainer reads."""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow
import torch
from datasets import Dataset

from ..data.cleaning import build_cleaner, clean_texts, rebuild_tokenizer
from ..data.io.reader import Example
from ..data.labels.gold import LabelledRows, training_targets
from ..data.splits import GROUP_COLUMN, related_rows
from ..errors import InputError
from ..generation.augmentation import augment_rows
from ..model.backbones import TOKEN_INPUTS
from ..model.configuration import DetectorConfig
from ..model.context import context_of, in_context
from ..model.heads import HeadLoss
from ..model.losses import DetectorLoss
from ..model.texts import buffers, encodable
from ..model.windows import is_mostly_unknown, paired_ids, split_windows
from ..tasks.split import Split
from .arguments import DetectorArguments
from .batches import FILLER, TOKEN_LABELS
from .contrastive import KINDS, check_contrasts, row_kinds
from .crops import Passage, draw_crops
from .distributed import on_main_process

logger = logging.getLogger(__name__)

# A user's column of one of these names would be taken for ours.
RESERVED = {*TOKEN_INPUTS, "attention_mask", "labels", KINDS, FILLER, TOKEN_LABELS}
NAMING_ROWS = 100


class Preprocessor:
    """Turns rows into datasets of `input_ids`, flat float `labels`, and the rows' other columns."""

    def __init__(self, config: DetectorConfig, backbone_tokenizer: Any, args: DetectorArguments) -> None:
        self.config = config
        self.heads = config.heads
        self.args = args
        self._cleaner = build_cleaner(config.cleaning, config.undo_evasion)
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
        texts = clean_texts(rows.examples, self._cleaner)
        digest = sha256("\n".join(texts).encode() + label_bytes).hexdigest()
        if self.config.context_columns:
            digest = sha256(json.dumps([digest, *map(context_of, texts)]).encode()).hexdigest()
        by_row = {"labels": labels}
        if args.contrastive_weight:
            by_row[KINDS] = row_kinds(self.heads, rows, args.contrastive_column)
            check_contrasts(by_row[KINDS], args.train_batch_size)
        spans = rows.gold[self.heads[0].name].spans
        if spans is not None:
            digest = sha256(f"{digest}{spans}".encode()).hexdigest()
            origins, encoded = self._with_spans(rows, spans)
        else:
            origins, encoded = self._with_variants(rows, texts, augment)
        columns = {name: values[origins] for name, values in by_row.items()}
        return Dataset.from_dict(columns | _columns([rows.examples[row] for row in origins]) | encoded), digest

    def _with_variants(self, rows: LabelledRows, texts: list[str], augment: bool) -> tuple[list[int], dict[str, Any]]:
        """Return the row that each example comes from, and the examples' `input_ids`."""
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
            return origins, {"input_ids": self._token_ids(list(map(in_context, texts, contexts)), role)}
        crops = draw_crops([Passage.of(text) for text in texts], None, self.config, args)
        windows = list(self._windows(crops, self._plain_tokenizer, role, contexts))
        return [origins[index] for index, _, _ in windows], {"input_ids": [ids for _, ids, _ in windows]}

    def _with_spans(self, rows: LabelledRows, spans: Sequence[Any]) -> tuple[list[int], dict[str, Any]]:
        """The same, where an example's label depends on which words it has."""
        args, passages = self.args, [Passage.of(item.text, own) for item, own in zip(rows.examples, spans, strict=True)]
        if args.augmentation_methods:
            raise InputError("--augment rewrites texts, which would move their spans. Leave it out, and use --crops.")
        groups = related_rows(rows.examples, args.group_column or GROUP_COLUMN)
        crops = draw_crops(passages, groups, self.config, args) if args.crops else enumerate(passages)
        origins, ids, marks = map(list, zip(*self._windows(crops, self.tokenizer, "training"), strict=True))
        encoded = {"input_ids": ids, "labels": np.array([_text_target(own) for own in marks], dtype=np.float32)}
        return origins, encoded | ({TOKEN_LABELS: marks} if self.config.reads_tokens else {})

    def _windows(
        self,
        crops: Iterable[tuple[int, Passage]],
        tokenizer: Any,
        role: str | None,
        contexts: Sequence[str | None] = (),
    ) -> Iterator[tuple[int, Any, Any]]:
        """Each crop's ids and its tokens' marks. One that is over the window gives several."""
        unknown = count = 0
        for buffer in buffers(crops, lambda item: item[1].text):
            texts = [in_context(crop.text.rstrip(), contexts[index] if contexts else None) for index, crop in buffer]
            by_text = split_windows(texts, tokenizer, self.config.window_length)
            for (index, crop), windows in zip(buffer, by_text, strict=True):
                count += 1
                unknown += is_mostly_unknown([window.encoding for window in windows], tokenizer.unk_token_id)
                by_character = crop.marks_of_characters()
                for ids, encoding in ((window.token_ids, window.encoding) for window in windows):
                    marks = by_character[np.array(encoding.offsets)[:, 1] - 1]
                    marks = np.where(encoding.special_tokens_mask, np.nan, marks).astype(np.float32)
                    yield index, np.array(ids, dtype=np.int32), marks
        if role:
            _warn_of_unknown(unknown, count, role)

    def for_evaluation(self, rows: LabelledRows) -> Dataset:
        """Return the dataset of labelled dev rows."""
        return self.for_scoring(rows.examples, self.targets(rows), "dev")

    def for_scoring(self, texts: Sequence[Example], targets: np.ndarray | None, role: str) -> Dataset:
        ids = self._token_ids(clean_texts(texts, self._cleaner), role)
        return Dataset.from_dict(
            {"input_ids": ids, **({} if targets is None else {"labels": targets}), **_columns(texts)}
        )

    def _token_ids(self, texts: Sequence[str], role: str | None) -> list[np.ndarray]:
        """Return the token ids of each text's first window. Warnings name the texts by `role`; `None` gives none."""
        tokenizer, ids, cut, unknown = self._plain_tokenizer, [], 0, 0
        for buffer in buffers(texts, str):
            encodings = tokenizer(buffer, truncation=True, return_overflowing_tokens=False).encodings
            pairs = paired_ids(buffer, list(map(len, encodings)), tokenizer, tokenizer.model_max_length)
            for index, encoding in enumerate(encodings):
                ids.append(np.array(pairs.get(index) or encoding.ids or [tokenizer.pad_token_id], dtype=np.int32))
                unknown += is_mostly_unknown([encoding], tokenizer.unk_token_id)
                cut += bool(encoding.overflowing)
        if role is None:
            return ids
        if cut and not self.args.crops:
            message = "%d of %d %s texts are over %d tokens. Training sees their start; prediction scores all windows."
            logger.warning(message, cut, len(texts), role, tokenizer.model_max_length)
        _warn_of_unknown(unknown, len(texts), role)
        if empty := sum(not text for text in texts):
            logger.warning("%d of %d %s texts are empty, so their scores mean nothing.", empty, len(texts), role)
        return ids


def _warn_of_unknown(unknown: int, count: int, role: str) -> None:
    if unknown:
        message = "In %d of %d %s texts, the tokenizer knows under half of the tokens. Choose another backbone."
        logger.warning(message, unknown, count, role)


def _text_target(marks: np.ndarray) -> list[float]:
    """Whether it is marked. A smaller part than half gives no target, as that teaches the head to accuse on little."""
    marked, tokens = np.nansum(marks), np.isfinite(marks).sum()
    if not marked:
        return [1, 0]
    return [0, 1] if marked >= tokens / 2 else [math.nan, math.nan]


def _columns(texts: Sequence[Example]) -> dict[str, pyarrow.Array]:
    # A sparse file may have any number of keys, so only the first rows name the columns.
    names = dict.fromkeys(name for item in texts[:NAMING_ROWS] for name in item.row.values if name not in RESERVED)
    return {encodable(name): _column([item.row.values.get(name) for item in texts]) for name in names}


def _column(cells: list[Any]) -> pyarrow.Array:
    """Gaps among numbers are NaN. Whatever Arrow cannot hold as it is becomes JSON."""
    kinds = set(map(type, cells))
    if (filled := kinds - {type(None)}) and filled <= {int, float, bool} and len(kinds) > 1:
        cells = [math.nan if cell is None else cell + 0 for cell in cells]
    try:
        if dict not in kinds:
            return pyarrow.array([encodable(cell) if isinstance(cell, str) else cell for cell in cells])
    except (pyarrow.ArrowException, OverflowError, UnicodeError):
        pass
    return pyarrow.array([json.dumps(cell, default=str) for cell in cells])
