"""From texts to logits: windows over long texts, run in batches of like length."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .configuration import DetectorConfig
from .context import paired_ids
from .heads import logit_columns
from .texts import MAX_TEXT_LENGTH, encodable

BATCH_TOKENS = {"cpu": 1024, "gpu": 16384}
# The fixed cost of one more pass, in tokens. The GPU's is an estimate, set high so that it seldom splits.
PASS_COST = {"cpu": 96, "gpu": 4096}

Forward = Callable[[Tensor, Tensor], tuple[Tensor, ...]]
Batching = Callable[[Sequence[int]], list[list[int]]]


@dataclass
class Window:
    start: int
    end: int
    encoding: Any
    token_ids: list[int]


@dataclass
class Scored:
    """A text's logits and embedding, joined from those of its windows. An empty text has no windows."""

    logits: Tensor
    embedding: Tensor
    spans: list[tuple[int, int]]
    window_logits: Tensor
    is_unknown: bool = False
    token_logits: Sequence[Tensor] = ()


def is_mostly_unknown(encodings: Sequence[Any], unknown_id: int | None) -> bool:
    """Whether the model sees next to nothing of a text, as when BERT is given emoji."""
    if not (unknown := sum(encoding.ids.count(unknown_id) for encoding in encodings)):
        return False
    return 2 * unknown > sum(encoding.special_tokens_mask.count(0) for encoding in encodings)


def length_batches(lengths: Sequence[int], tokens: int, pass_cost: float = math.inf) -> list[list[int]]:
    """Indices in batches of like length, each within `tokens` once padded.

    A new batch also starts where that saves more than `pass_cost` tokens of padding.
    """
    batches: list[list[int]] = []
    longest = room = 0
    for position, index in enumerate(sorted(range(len(lengths)), key=lambda index: -lengths[index])):
        if room < 1 or (longest - lengths[index]) * min(room, len(lengths) - position) > pass_cost:
            longest = lengths[index]
            room = tokens // longest
            batches.append([])
        batches[-1].append(index)
        room -= 1
    return batches


def split_windows(texts: Sequence[str], tokenizer: Any, length: int) -> list[list[Window]]:
    """Cut each text into windows of at most `length` tokens, whose character ranges tile it."""
    encoded = tokenizer(
        [encodable(text) for text in texts],
        truncation=True,
        max_length=length,
        return_overflowing_tokens=True,
        return_attention_mask=False,
        return_token_type_ids=False,
    )
    windows: list[list[Window]] = [[] for _ in texts]
    for index, encoding in zip(encoded["overflow_to_sample_mapping"], encoded.encodings, strict=True):
        if 0 not in (special := encoding.special_tokens_mask):
            continue
        start = 0
        if windows[index]:
            start = windows[index][-1].end = encoding.offsets[special.index(0)][0]
        windows[index].append(Window(start, len(texts[index]), encoding, encoding.ids))
    lengths = [len(own[0].token_ids) if len(own) == 1 else 0 for own in windows]
    for index, ids in paired_ids(texts, lengths, tokenizer, length).items():
        windows[index][0].token_ids = ids
    return windows


def run_windows(
    windows: Sequence[list[int]],
    pad_id: int,
    config: DetectorConfig,
    forward: Forward,
    device: torch.device,
    batching: Batching | None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """Each window's logits, its embedding, and its tokens' logits, which are empty unless the model has any."""
    ids, lengths = [torch.tensor(row) for row in windows], torch.tensor([len(row) for row in windows])
    logits = torch.zeros(len(ids), sum(head.width for head in config.heads), dtype=torch.float64)
    embeddings, token_logits = torch.zeros(len(ids), config.embedding_size), [torch.zeros(0)] * len(ids)
    kind = "cpu" if device.type == "cpu" else "gpu"
    batching = batching or partial(length_batches, tokens=BATCH_TOKENS[kind], pass_cost=PASS_COST[kind])
    for batch in batching(lengths.tolist()):
        padded = pad_sequence([ids[index] for index in batch], batch_first=True, padding_value=pad_id)
        mask = (torch.arange(padded.shape[1]) < lengths[batch, None]).long()
        with torch.no_grad():
            batch_logits, batch_embeddings, *by_token = forward(padded.to(device), mask.to(device))
        logits[batch], embeddings[batch] = batch_logits.cpu().double(), batch_embeddings.cpu().float()
        for index, row in zip(batch, by_token[0].cpu() if by_token else (), strict=False):
            token_logits[index] = row[: lengths[index]]
    if not logits.isfinite().all():
        raise FloatingPointError("The model's scores are not finite. Load it in float32; if that fails too, retrain.")
    return logits, embeddings, token_logits


def score_texts(
    texts: Sequence[str],
    tokenizer: Any,
    config: DetectorConfig,
    forward: Forward,
    device: torch.device,
    batching: Batching | None = None,
) -> list[Scored]:
    """Score one buffer of texts. `forward` is like `DetectorModel.encode`."""
    if (longest := max(map(len, texts))) > MAX_TEXT_LENGTH:
        raise ValueError(f"A text has {longest:,} characters, and the limit is {MAX_TEXT_LENGTH:,}. Split it.")
    by_text = split_windows(texts, tokenizer, config.window_length)
    ids = [window.token_ids for windows in by_text for window in windows]
    logits, embeddings, token_logits = run_windows(ids, tokenizer.pad_token_id, config, forward, device, batching)

    heads, unknown_id, lengths = config.heads, tokenizer.unk_token_id, torch.tensor([len(row) for row in ids]).double()
    scored, end, columns = [], 0, list(zip(heads, logit_columns(heads).values(), strict=True))
    for windows in by_text:
        rows = slice(end, end := end + len(windows))
        own, weights = logits[rows], lengths[rows] / lengths[rows].sum()
        joined = own.sum(0)
        if len(windows) > 1:
            joined = torch.cat([head.join_windows(own[:, part], weights) for head, part in columns])
        spans = [(window.start, window.end) for window in windows]
        is_unknown = is_mostly_unknown([window.encoding for window in windows], unknown_id)
        scored.append(Scored(joined, weights.float() @ embeddings[rows], spans, own, is_unknown, token_logits[rows]))
    return scored
