"""`hf-detect export`: the backbone and heads as an ONNX graph, checked against the original."""

import logging
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..data.io.reader import read_examples
from ..errors import InputError, first_line, missing_extra
from ..inference.model_folders import find_model
from ..inference.runtimes.onnx import INPUTS, OUTPUTS
from ..inference.runtimes.pytorch import load_weights
from ..inference.scorer import Scorer
from ..model.backbones import BERT_FAMILY
from ..model.decisions import decide
from ..model.modeling import DetectorModel
from ..output.atomic import write_json
from ..output.directory import OutputDir
from ..output.model_files import ONNX_FILE, WEIGHT_FILES, copy_model, matches, model_files

logger = logging.getLogger(__name__)

FLOAT_TOLERANCE = 1e-3
INT8_AGREEMENT = 0.95
MAX_CHECK_TEXTS = 1000


class _Graph(nn.Module):
    """All that follows the raw logits stays outside the graph, in the code that every route shares."""

    def __init__(self, model: DetectorModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        return self.model.encode(input_ids, attention_mask)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser give advice that a user cannot act on."""
    before, handler = logging.root.manager.disable, logging.NullHandler()
    logging.disable(logging.WARNING)
    logging.root.addHandler(handler)  # or `logging.warning` adds one that then repeats our own messages
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(before)


@_quiet()
def _write_graph(model: DetectorModel, path: Path) -> None:
    example = (torch.full((2, 7), 5), torch.tensor([[1] * 7, [1] * 5 + [0] * 2]))
    axes = dict.fromkeys(range(2), torch.export.Dim.DYNAMIC)
    try:
        program: Any = torch.onnx.export(
            _Graph(model).eval(),
            example,
            input_names=INPUTS,
            output_names=OUTPUTS[: 2 + model.config.reads_tokens],
            dynamic_shapes=(axes, axes),
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        kind = model.config.text_config.model_type
        raise InputError(f"A {kind} backbone cannot be exported: {first_line(error.__cause__ or error)}") from error
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.save(path, external_data=True)


@_quiet()
def _optimise(source: Path, target: Path) -> None:
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    fusions = FusionOptions("bert")
    fusions.enable_skip_layer_norm = fusions.enable_bias_skip_layer_norm = False  # slower than what they replace
    # Level 0 leaves out what would fit this machine's CPU alone.
    optimize_model(str(source), "bert", optimization_options=fusions, opt_level=0).save_model_to_file(
        str(target), use_external_data_format=True
    )


@_quiet()
def _quantize(source: Path, target: Path) -> None:
    from onnx import TensorProto
    from onnxruntime.quantization import QuantType, quantize_dynamic

    options = {"per_channel": True, "weight_type": QuantType.QInt8, "use_external_data_format": True}
    # The types that fused operators give cannot be inferred.
    quantize_dynamic(source, target, ["MatMul"], **options, extra_options={"DefaultTensorType": TensorProto.FLOAT})


def _write_onnx(model: DetectorModel, folder: Path, scratch: Path, int8: bool) -> None:
    steps = [_quantize] if int8 else []
    if model.config.text_config.model_type in BERT_FAMILY:
        model.backbone.set_attn_implementation("eager")  # the other looks through all of its scores for NaN
        steps.insert(0, _optimise)
    paths = [*(Path(tempfile.mkdtemp(dir=scratch), ONNX_FILE) for _ in steps), folder / ONNX_FILE]
    _write_graph(model, paths[0])
    for step, (source, target) in zip(steps, pairwise(paths), strict=True):
        step(source, target)
    for weights in folder.glob(f"{ONNX_FILE}.data"):  # onnx writes it for the owner alone
        shutil.copymode(folder / ONNX_FILE, weights)


def _agreement(original: Scorer, exported: Scorer, texts: list[str]) -> dict[str, Any]:
    heads = original.config.heads
    before, after = (decide(heads, scorer.logits(texts).values) for scorer in (original, exported))
    # Each head's own scores, since the override turns a tiny difference into a jump.
    plain = [~(before[name].overridden | after[name].overridden) for name in before]
    gaps = torch.cat(
        [
            (before[name].scores - after[name].scores)[rows].abs().amax(-1)
            for name, rows in zip(before, plain, strict=True)
        ]
    )
    same = (before[heads[0].name].chosen == after[heads[0].name].chosen).all(-1)
    return {
        "texts_checked": len(texts),
        "same_label": same.double().mean().item(),
        "mean_score_difference": gaps.mean().item(),
        "max_score_difference": gaps.max().item(),
    }


def export_model(name: str, output: Path, int8: bool, check_file: str) -> dict[str, Any]:
    with OutputDir.open(output, [name, check_file]) as out, out.derived_model() as folder:
        return _export(name, folder, int8, check_file)


def _export(name: str, folder: Path, int8: bool, check_file: str) -> dict[str, Any]:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise missing_extra("`hf-detect export`", "onnx")
    source = find_model(name)
    if (source / ONNX_FILE).exists():
        raise InputError(f"{name} is already exported. Give the model that it was made from.")
    original = Scorer.load(source, "cpu", "float32")
    texts = [item.text for item in read_examples(check_file, original.text_columns)[:MAX_CHECK_TEXTS]]
    # A graph can hold for the lengths it was traced with and fail for others.
    texts += [" ".join(texts)[: 20 * original.config.window_length], texts[0][:5]]

    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        copy_model(source, folder, [name for name in model_files(source) if not matches(name, WEIGHT_FILES)])
        _write_onnx(load_weights(source, original.config), folder, Path(scratch), int8)
        figures = _agreement(original, Scorer.load(folder), texts)
        if not int8 and figures["max_score_difference"] > FLOAT_TOLERANCE:
            raise InputError(
                f"The export's scores are off by up to {figures['max_score_difference']:.3g}, so it was not kept."
            )
        write_json(folder / "results" / "export.json", figures | {"int8": int8})
    if figures["same_label"] < INT8_AGREEMENT:
        logger.warning("The export often gives another label. Run `hf-detect evaluate` on it before relying on it.")
    if int8 and original.config.main_head.fitted.accuse_below is not None:
        logger.warning("The false-positive bound was fitted before quantising. Calibrate the export to make it exact.")
    return figures
