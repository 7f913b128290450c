"""The format `onnx`: the backbone and all heads as a graph, in a folder that hf_detect runs without torch."""

import logging
import shutil
import tempfile
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import cast

import torch
from torch import Tensor, nn

from ...errors import missing_extra
from ...inference.runtimes.onnx import OUTPUTS, ExportedConfig
from ...inference.runtimes.pytorch import load_weights
from ...inference.scorer import Scorer
from ...model.backbones import BERT_FAMILY
from ...model.decisions import decide
from ...model.modeling import DetectorModel
from ...model.settings import DetectorSettings
from ...output.atomic import read_json_object, write_json
from ...output.model_card import set_calibration_section
from ...output.model_files import CALIBRATION_FILE, ONNX_FILE, WEIGHT_FILES, copy_model, matches, model_files
from .agreement import Agreement, check_difference
from .folding import MAX_LOGIT, folding
from .tracing import can_trace, quiet, write_graph

logger = logging.getLogger(__name__)

LOGITS = "logits"
THRESHOLD_DROPPED = (
    "Quantising changes the scores, so this export has no threshold and promises no error rate. "
    "Set one with `hf-detect calibrate`."
)


class _Graph(nn.Module):
    """The part of a model that is exported. All that follows the raw logits stays in code that the runtimes share."""

    def __init__(self, model: DetectorModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        return self.model.encode(input_ids, attention_mask)


def write_logits_output(folder: Path, config: DetectorSettings) -> None:
    """Give an export's graph the output `logits` that other runtimes read, or bring it up to date with `config`.

    It has the main head's labels in the order of `id2label`, with the temperature and the thresholds folded in.
    """
    try:
        import onnx
    except ImportError:
        raise missing_extra("Calibrating an exported model", "onnx") from None

    head = config.main_head
    matrix, shift = folding(head)
    outside_labels = len(head.labels) - len(head.classes)
    other_logits = sum(other.width for other in config.heads[1:])
    constants = {
        "logits.weight": nn.functional.pad(matrix, (outside_labels, 0, 0, other_logits)),
        "logits.bias": nn.functional.pad(shift, (outside_labels, 0), value=-MAX_LOGIT),
    }
    model = onnx.load(folder / ONNX_FILE, load_external_data=False)
    graph = model.graph
    for entries in (graph.node, graph.initializer, graph.output):
        for outdated in [entry for entry in entries if entry.name in (LOGITS, *constants)]:
            entries.remove(outdated)
    graph.initializer.extend(
        onnx.numpy_helper.from_array(value.float().numpy(), name) for name, value in constants.items()
    )
    graph.node.append(onnx.helper.make_node("Gemm", [OUTPUTS[0], *constants], [LOGITS], name=LOGITS))
    graph.output.append(onnx.helper.make_tensor_value_info(LOGITS, onnx.TensorProto.FLOAT, [None, len(head.labels)]))
    onnx.save(model, folder / ONNX_FILE)


@quiet()
def _optimise(source: Path, target: Path) -> None:
    """Fuse the operators of a graph with a backbone of BERT's family."""
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    fusions = FusionOptions("bert")
    # These two are slower than what they replace.
    fusions.enable_skip_layer_norm = False
    fusions.enable_bias_skip_layer_norm = False
    # Level 0 leaves out what would fit this machine's CPU alone.
    optimised = optimize_model(str(source), "bert", optimization_options=fusions, opt_level=0)
    optimised.save_model_to_file(str(target), use_external_data_format=True)


@quiet()
def _quantize(source: Path, target: Path) -> None:
    """Quantise the weights of the matrix multiplications to 8 bits."""
    from onnx import TensorProto
    from onnxruntime.quantization import QuantType, quantize_dynamic

    options = {"per_channel": True, "weight_type": QuantType.QInt8, "use_external_data_format": True}
    # The types that fused operators give cannot be inferred.
    quantize_dynamic(source, target, ["MatMul"], **options, extra_options={"DefaultTensorType": TensorProto.FLOAT})


def _write_onnx(model: DetectorModel, folder: Path, scratch: Path, int8: bool) -> None:
    """Write the finished graph into `folder`. The graphs that come before it go into `scratch`."""
    steps = []
    kind = model.config.text_config.model_type
    if kind in BERT_FAMILY:
        model.backbone.set_attn_implementation("eager")  # SDPA's graph looks through all of its scores for NaN
        steps.append(_optimise)
    if int8:
        steps.append(_quantize)
    paths = [Path(tempfile.mkdtemp(dir=scratch), ONNX_FILE) for _ in steps]
    paths.append(folder / ONNX_FILE)
    outputs = OUTPUTS if model.config.reads_tokens else OUTPUTS[:2]
    write_graph(_Graph(model), kind, outputs, paths[0], external_data=True)
    for step, (source, target) in zip(steps, pairwise(paths), strict=True):
        step(source, target)
    weights = folder / f"{ONNX_FILE}.data"
    if weights.exists():  # onnx writes it for the owner alone
        shutil.copymode(folder / ONNX_FILE, weights)


def _agreement(original: Scorer, exported: Scorer, texts: list[str]) -> Agreement:
    heads = original.config.heads
    before = decide(heads, original.logits(texts).values)
    after = decide(heads, exported.logits(texts).values)
    gaps_by_head = []
    for name in before:
        # An override turns a tiny difference into a jump, so rows that have one are left out.
        is_overridden = before[name].overridden | after[name].overridden
        differences = before[name].scores - after[name].scores
        gaps_by_head.append(differences[~is_overridden].abs().amax(-1))
    gaps = torch.cat(gaps_by_head)
    main = heads[0].name
    has_same_label = (before[main].chosen == after[main].chosen).all(-1)
    return Agreement(
        texts_checked=len(texts),
        same_label=has_same_label.double().mean().item(),
        mean_score_difference=gaps.mean().item(),
        max_score_difference=gaps.max().item(),
    )


def _describe_as_classifier(folder: Path, original: Scorer) -> None:
    """Add to `config.json` the keys that Text Embeddings Inference looks for."""
    config = original.config
    labels = config.main_head.labels
    keys = {
        "architectures": ["DetectorForSequenceClassification"],
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "hidden_size": config.text_config.hidden_size,
        "num_hidden_layers": config.text_config.num_hidden_layers,
        "max_position_embeddings": config.window_length,
        "pad_token_id": original.tokenizer.pad_token_id,
    }
    write_json(folder / "config.json", read_json_object(folder / "config.json") | keys)


def export_onnx(original: Scorer, folder: Path, texts: list[str], int8: bool) -> Agreement:
    """Write a model as ONNX into `folder`, and return its agreement with the original on the texts."""
    if not can_trace():
        raise missing_extra("`hf-detect export`", "onnx")
    source = original.folder
    copy_model(source, folder, [file for file in model_files(source) if not matches(file, WEIGHT_FILES)])
    _describe_as_classifier(folder, original)
    model = load_weights(source, deepcopy(original.config))
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        _write_onnx(model, folder, Path(scratch), int8)
    exported = Scorer.load(folder)
    agreement = _agreement(original, exported, texts)
    if not int8:
        check_difference(agreement["max_score_difference"])
    elif exported.config.main_head.fitted.accuse_below is not None:
        _drop_threshold(cast(ExportedConfig, exported.config), folder)
    write_logits_output(folder, exported.config)
    return agreement


def _drop_threshold(config: ExportedConfig, folder: Path) -> None:
    """Take the threshold, and all that promises its error rate, out of a quantised model's folder."""
    config.forget_threshold()
    config.save_pretrained(folder)
    (folder / CALIBRATION_FILE).unlink(missing_ok=True)
    set_calibration_section(folder, [THRESHOLD_DROPPED])
    logger.warning(THRESHOLD_DROPPED)
