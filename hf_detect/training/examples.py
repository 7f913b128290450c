"""From labelled rows to the datasets that the trainer reads."""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
import pyarrow
from datasets import Dataset

from ..data.cleaning import build_cleaner, clean_texts, rebuild_tokenizer
from ..data.io.reader import Text
from ..data.labels.gold import Labelled, training_targets
from ..data.splits import GROUP_COLUMN, related_rows
from ..errors import InputError
from ..generation.augmentation import augment_rows, chosen_methods
from ..model.backbones import TOKEN_INPUTS
from ..model.configuration import DetectorConfig
from ..model.context import context_of, in_context
from ..model.texts import buffers, encodable
from ..model.windows import is_mostly_unknown, paired_ids, split_windows
from .arguments import DetectorArguments
from .batches import FILLER, TOKEN_LABELS
from .contrastive import KINDS, check_contrasts, row_kinds
from .crops import Passage, draw_crops
from .main_process import on_main_process
from .teaching import Teaching

logger = logging.getLogger(__name__)

# A user's column of one of these names would be taken for ours.
RESERVED = {*TOKEN_INPUTS, "attention_mask", "labels", KINDS, FILLER, TOKEN_LABELS}
NAMING_ROWS = 100


class Encoder:
    """Turns rows into `input_ids`, flat float `labels`, and the rows' own columns."""

    def __init__(self, config: DetectorConfig, backbone_tokenizer: Any, args: DetectorArguments) -> None:
        self.config, self.heads, self.args = config, config.heads, args
        self._cleaner = build_cleaner(config.cleaning, config.undo_evasion)
        self.tokenizer = rebuild_tokenizer(backbone_tokenizer, config.window_length, self._cleaner)
        # Cleaning comes before augmentation and not again after it, where it would strip what AEDA adds.
        self._plain_tokenizer = rebuild_tokenizer(backbone_tokenizer, config.window_length)

    def targets(self, rows: Labelled) -> np.ndarray:
        return training_targets(self.heads, rows.gold, soft=self.args.labels == "soft")

    def for_training(
        self, rows: Labelled, teaching: Teaching | None = None, unlabelled: Labelled | None = None
    ) -> tuple[Dataset, str]:
        """The rows and their variants, and a digest of what they teach."""
        own = {"labels": self.targets(rows)}
        taught = np.nan_to_num(own["labels"], nan=-1).tobytes()
        if teaching and unlabelled is not None:
            own["labels"] = teaching.targets(rows.texts, own["labels"], unlabelled.texts)
            rows, taught = rows.followed_by(unlabelled), taught + teaching.digest.encode()
        args, texts = self.args, clean_texts(rows.texts, self._cleaner)
        digest = sha256("\n".join(texts).encode() + taught).hexdigest()
        if self.config.context_columns:
            digest = sha256(json.dumps([digest, *map(context_of, texts)]).encode()).hexdigest()
        if args.contrastive_weight:
            own[KINDS] = row_kinds(self.heads, rows, args.contrastive_column)
            check_contrasts(own[KINDS], args.train_batch_size)
        if (spans := rows.gold[self.heads[0].name].spans) is not None:
            digest = sha256(f"{digest}{spans}".encode()).hexdigest()
            origins, encoded = self._with_spans(rows, spans)
        else:
            origins, encoded = self._with_variants(rows, texts)
        columns = {key: own[key][origins] for key in own} | _columns([rows.texts[row] for row in origins])
        return Dataset.from_dict(columns | encoded), digest

    def _with_variants(self, rows: Labelled, texts: list[str]) -> tuple[list[int], dict[str, Any]]:
        """Each example's row, and its columns that differ from the row's."""
        args = self.args
        variants = on_main_process(
            args, lambda: augment_rows(texts, [item.row for item in rows.texts], args, args.seed)
        )
        added = [(row, text) for versions in variants.values() for row, text in enumerate(versions) if text.strip()]
        origins, texts = [*range(len(texts)), *(row for row, _ in added)], texts + [text for _, text in added]
        contexts = [context_of(texts[row]) for row in origins]
        if not args.crops:
            return origins, {"input_ids": self._token_ids(list(map(in_context, texts, contexts)), "training")}
        crops = draw_crops([Passage.of(text) for text in texts], None, self.config, args)
        found = [(origins[index], ids) for index, ids, _ in self._windows(crops, self._plain_tokenizer, contexts)]
        return [row for row, _ in found], {"input_ids": [ids for _, ids in found]}

    def _with_spans(self, rows: Labelled, spans: Sequence[Any]) -> tuple[list[int], dict[str, Any]]:
        """The same, where an example's label depends on which words it has."""
        args, passages = self.args, [Passage.of(item.text, own) for item, own in zip(rows.texts, spans, strict=True)]
        if chosen_methods(args):
            raise InputError("--augment rewrites texts, which would move their spans. Leave it out, and use --crops.")
        groups = related_rows(rows.texts, args.group_column or GROUP_COLUMN)
        crops = draw_crops(passages, groups, self.config, args) if args.crops else enumerate(passages)
        origins, ids, marks = map(list, zip(*self._windows(crops, self.tokenizer), strict=True))
        encoded = {"input_ids": ids, "labels": np.array([_text_target(own) for own in marks], dtype=np.float32)}
        return origins, encoded | ({TOKEN_LABELS: marks} if self.config.reads_tokens else {})

    def _windows(
        self, crops: Iterable[tuple[int, Passage]], tokenizer: Any, contexts: Sequence[str | None] = ()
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
        _warn_of_unknown(unknown, count, "training")

    def for_scoring(self, texts: Sequence[Text], targets: np.ndarray | None, role: str) -> Dataset:
        ids = self._token_ids(clean_texts(texts, self._cleaner), role)
        return Dataset.from_dict(
            {"input_ids": ids, **({} if targets is None else {"labels": targets}), **_columns(texts)}
        )

    def _token_ids(self, texts: Sequence[str], role: str) -> list[np.ndarray]:
        """The trainer sees the first window of each text."""
        tokenizer, ids, cut, unknown = self._plain_tokenizer, [], 0, 0
        for buffer in buffers(texts, str):
            encodings = tokenizer(buffer, truncation=True, return_overflowing_tokens=False).encodings
            pairs = paired_ids(buffer, list(map(len, encodings)), tokenizer, tokenizer.model_max_length)
            for index, encoding in enumerate(encodings):
                ids.append(np.array(pairs.get(index) or encoding.ids or [tokenizer.pad_token_id], dtype=np.int32))
                unknown += is_mostly_unknown([encoding], tokenizer.unk_token_id)
                cut += bool(encoding.overflowing)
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


def _columns(texts: Sequence[Text]) -> dict[str, pyarrow.Array]:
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
