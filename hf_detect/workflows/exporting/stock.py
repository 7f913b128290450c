"""The format `transformers`: the main head as a stock sequence classifier, which needs no code of ours."""

import json
import logging
import shlex
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PreTrainedModel

from ...data.cleaning import has_cleaning
from ...errors import InputError
from ...inference.runtimes.onnx import INPUTS
from ...inference.runtimes.pytorch import load_weights
from ...inference.scorer import Scorer
from ...model.arrays import top_class
from ...model.decisions import decide
from ...model.heads import Head
from ...model.scoring import Batches, padded_batching
from ...model.settings import DetectorSettings
from ...model.texts import encodable
from ...model.windows import split_windows
from ...output.atomic import read_json_object, write_json, write_text
from ...output.model_files import STOCK_ONNX_FILE
from ...utils.pretrained import loading, without_progress_bars
from ...utils.progress import log
from .agreement import Agreement, check_difference
from .folding import folded_logits
from .portable_cleaning import portable
from .stock_card import left_behind, write_card
from .stock_heads import NoStockHeadError, stock_classifier
from .tracing import can_trace, write_graph

logger = logging.getLogger(__name__)

STOCK_FLAGS = "--mean_pooling false --linear_probe false"
# Every kind of cleaning changes this, so a tokenizer that has lost ours gives other scores.
UNCLEAN_TEXT = "  Ｓｅｅ\n\n riv\u200ber,  @name  HTTPS://example.org s t u p i d 5tup1d \u0430pple "


class _Graph(nn.Module):
    """A stock classifier with the inputs and the one output of its graph."""

    def __init__(self, stock: PreTrainedModel) -> None:
        super().__init__()
        self.stock = stock

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.stock(input_ids=input_ids, attention_mask=attention_mask).logits


def _refusal(name: str, config: DetectorSettings, reason: str) -> InputError:
    """Return the error for a model that no stock head can express, with the command that gives one that can."""
    if config.reads_tokens:  # it cannot be a teacher
        advice = "Train one that can be exported, on the same rows"
        source = "--train_file YOUR_FILE"
    else:
        advice = "Distil it into one that can be exported, on many texts like those that it will see"
        source = f"--teacher {shlex.quote(name)} --unlabelled_file YOUR_FILE"
    return InputError(
        f"{name} cannot be a stock classifier: {reason}.\n{advice}:\n"
        f"  hf-detect train {config.task} {source} {STOCK_FLAGS} --output_dir student\n"
        "Or use --format onnx, which takes it as it is."
    )


def _save(stock: PreTrainedModel, original: Scorer, folder: Path) -> None:
    """Write the classifier's weights and config, and the original's tokenizer."""
    if hasattr(stock, "score"):  # a decoder finds the last token of a text by the padding after it
        stock.config.pad_token_id = original.tokenizer.pad_token_id
        stock.config.use_cache = False
    with without_progress_bars():
        stock.save_pretrained(folder)
    # transformers leaves out the labels if they are its defaults, which other runtimes do not know.
    labels = {"id2label": stock.config.id2label, "label2id": stock.config.label2id}
    write_json(folder / "config.json", read_json_object(folder / "config.json") | labels)
    tokenizer = json.loads((original.folder / "tokenizer.json").read_bytes())
    if has_cleaning(original.tokenizer):
        tokenizer["normalizer"] = portable(tokenizer["normalizer"])
    write_text(folder / "tokenizer.json", json.dumps(tokenizer | {"padding": None, "truncation": None}))
    # A backbone's own class would build its normaliser anew. Every runtime knows the generic class by this name.
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "model_max_length": original.config.window_length}
    write_json(folder / "tokenizer_config.json", read_json_object(original.folder / "tokenizer_config.json") | settings)


def _write_graph(stock: PreTrainedModel, path: Path) -> bool:
    """Write the graph that transformers.js runs, and return whether that was possible."""
    if not can_trace():
        return False
    path.parent.mkdir()
    stock.set_attn_implementation("eager")
    try:
        write_graph(_Graph(stock), stock.config.model_type, ["logits"], path, external_data=False)
    except InputError as error:
        logger.warning("There is no ONNX graph. %s", error)
        return False
    return True


def _scores(head: Head, logits: Tensor) -> Tensor:
    return logits.double().sigmoid() if head.is_multi_label else logits.double().softmax(-1)


@torch.no_grad()
def _exported_logits(folder: Path, texts: list[str]) -> list[Tensor]:
    """Return the logits of the saved classifier, loaded as its users will load it, and of its graph if it has one."""
    with loading(str(folder), "export", "It was not kept."):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model = AutoModelForSequenceClassification.from_pretrained(folder, trust_remote_code=False, use_kernels=False)
    runs = [lambda batch: model(**batch).logits]
    if (folder / STOCK_ONNX_FILE).exists():
        from onnxruntime import InferenceSession

        session = InferenceSession(str(folder / STOCK_ONNX_FILE), providers=["CPUExecutionProvider"])
        runs.append(lambda batch: torch.tensor(session.run(None, {name: batch[name].numpy() for name in INPUTS})[0]))

    lengths = [len(ids) for ids in tokenizer(texts, truncation=True)["input_ids"]]
    logits = [torch.zeros(len(texts), model.config.num_labels) for _ in runs]
    for rows in padded_batching("cpu")(lengths):
        batch = tokenizer([texts[row] for row in rows], truncation=True, padding=True, return_tensors="pt")
        for values, run in zip(logits, runs, strict=True):
            values[rows] = run(batch)
    return logits


def _agreement(original: Scorer, folder: Path, texts: list[str]) -> Agreement:
    """Compare the export with the original on the first window of each text, whether or not that is in scope."""
    config = original.config
    head = config.main_head
    texts = [encodable(text) for text in (*texts, UNCLEAN_TEXT)]
    windows_by_text = split_windows(texts, original.tokenizer, config.window_length)
    texts = [text for text, windows in zip(texts, windows_by_text, strict=True) if windows]
    first_windows = [windows[0].token_ids for windows in windows_by_text if windows]
    batches = Batches(first_windows, original.tokenizer.pad_token_id, original.runtime.batching)
    head_logits = torch.from_numpy(batches.run(config, original.runtime.forward)[0])

    exported = [_scores(head, logits) for logits in _exported_logits(folder, texts)]
    gaps = (torch.stack(exported) - _scores(head, folded_logits(head, head_logits))).abs().amax((0, 2))
    decision = decide(config.heads, head_logits, texts)[head.name]
    chosen = exported[0] > 0.5 if head.is_multi_label else top_class(exported[0])
    has_same_label = (chosen == decision.conditional_chosen).all(-1) | decision.uncertain
    agreement = Agreement(
        texts_checked=len(texts),
        same_label=has_same_label.double().mean().item(),
        mean_score_difference=gaps.mean().item(),
        max_score_difference=gaps.max().item(),
    )
    if head.can_flag:
        is_flagged = head.is_positive(decision.conditional_chosen) & ~decision.uncertain
        agreement["same_flag"] = (head.is_positive(chosen) == is_flagged).double().mean().item()
    return agreement


def export_stock(original: Scorer, name: str, folder: Path, texts: list[str]) -> Agreement:
    """Write a model's main head as a stock classifier into `folder`, and return its agreement with the original."""
    config = original.config
    try:
        stock = stock_classifier(load_weights(original.folder, deepcopy(config)))
    except NoStockHeadError as error:
        raise _refusal(name, config, str(error)) from None
    _save(stock, original, folder)
    parts = left_behind(config, has_graph=_write_graph(stock, folder / STOCK_ONNX_FILE))
    write_card(folder, original.folder, config, stock, parts)
    del stock  # the check loads it again
    agreement = _agreement(original, folder, texts)
    check_difference(agreement["max_score_difference"])
    log("\n".join(["What stays behind:", *(f"- {part}" for part in parts)]))
    return agreement
