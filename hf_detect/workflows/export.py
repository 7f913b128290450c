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
from typing import TypedDict, cast

import torch
from torch import Tensor, nn

from ..data.io.reader import read_examples
from ..errors import InputError, first_line, missing_extra
from ..inference.model_folders import find_model
from ..inference.runtimes.onnx import INPUTS, OUTPUTS, ExportedConfig
from ..inference.runtimes.pytorch import load_weights
from ..inference.scorer import Scorer
from ..model.backbones import BERT_FAMILY
from ..model.decisions import decide
from ..model.modeling import DetectorModel
from ..output.atomic import write_json
from ..output.directory import OutputDir
from ..output.model_card import set_calibration_section
from ..output.model_files import CALIBRATION_FILE, ONNX_FILE, WEIGHT_FILES, copy_model, matches, model_files

logger = logging.getLogger(__name__)

THRESHOLD_DROPPED = (
    "Quantising changes the scores, so this export has no threshold and promises no error rate. "
    "Set one with `hf-detect calibrate`."
)
# An export in floating point is refused if a score differs from the original's by more than this.
FLOAT_TOLERANCE = 1e-3
# There is a warning if a smaller fraction of the texts keep their label.
INT8_AGREEMENT = 0.95
MAX_CHECK_TEXTS = 1000


class Agreement(TypedDict):
    """How closely an export follows the original. `export.json` stores it, with `int8`.

    Attributes:
        same_label: The fraction of the texts that get the same label from the main head.
        mean_score_difference, max_score_difference: Over all texts and heads, of the class whose score differs most.
    """

    texts_checked: int
    same_label: float
    mean_score_difference: float
    max_score_difference: float


class _Graph(nn.Module):
    """The part of a model that is exported. All that follows the raw logits stays in code that the runtimes share."""

    def __init__(self, model: DetectorModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs of the graph, in the order of `OUTPUTS`."""
        return self.model.encode(input_ids, attention_mask)


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence the exporter and the quantiser, which give advice that a user cannot act on."""
    disabled_level = logging.root.manager.disable
    handler = logging.NullHandler()
    logging.disable(logging.WARNING)
    logging.root.addHandler(handler)  # or `logging.warning` adds one that then repeats our own messages
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(disabled_level)


@_quiet()
def _write_graph(model: DetectorModel, path: Path) -> None:
    """Trace the model on a padded batch, and write its graph for any batch size and length."""
    input_ids = torch.full((2, 7), 5)
    attention_mask = torch.tensor([[1] * 7, [1] * 5 + [0] * 2])
    axes = dict.fromkeys(range(2), torch.export.Dim.DYNAMIC)
    try:
        program = torch.onnx.export(
            _Graph(model).eval(),
            (input_ids, attention_mask),
            input_names=INPUTS,
            output_names=OUTPUTS if model.config.reads_tokens else OUTPUTS[:2],
            dynamic_shapes=(axes, axes),
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        kind = model.config.text_config.model_type
        raise InputError(f"A {kind} backbone cannot be exported: {first_line(error.__cause__ or error)}") from error
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.save(path, external_data=True)


@_quiet()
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


@_quiet()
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
    if model.config.text_config.model_type in BERT_FAMILY:
        model.backbone.set_attn_implementation("eager")  # SDPA's graph looks through all of its scores for NaN
        steps.append(_optimise)
    if int8:
        steps.append(_quantize)
    paths = [Path(tempfile.mkdtemp(dir=scratch), ONNX_FILE) for _ in steps]
    paths.append(folder / ONNX_FILE)
    _write_graph(model, paths[0])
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


def _texts_to_check(check_file: str, original: Scorer) -> list[str]:
    """Return the file's first texts, and a very long and a very short one."""
    texts = [example.text for example in read_examples(check_file, original.text_columns)[:MAX_CHECK_TEXTS]]
    # A graph can hold for the lengths it was traced with and fail for others.
    long_text = " ".join(texts)[: 20 * original.config.window_length]
    return [*texts, long_text, texts[0][:5]]


def export_model(name: str, output: Path, int8: bool, check_file: str) -> Agreement:
    """Write a model as ONNX into a new folder, and return its agreement with the original on a file's texts."""
    with OutputDir.open(output, [name, check_file]) as out, out.derived_model() as folder:
        return _export(name, folder, int8, check_file)


def _export(name: str, folder: Path, int8: bool, check_file: str) -> Agreement:
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise missing_extra("`hf-detect export`", "onnx")
    source = find_model(name)
    if (source / ONNX_FILE).exists():
        raise InputError(f"{name} is already exported. Give the model that it was made from.")
    original = Scorer.load(source, "cpu", "float32")
    texts = _texts_to_check(check_file, original)

    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        copy_model(source, folder, [file for file in model_files(source) if not matches(file, WEIGHT_FILES)])
        _write_onnx(load_weights(source, original.config), folder, Path(scratch), int8)
        exported = Scorer.load(folder)
        agreement = _agreement(original, exported, texts)
        if not int8 and agreement["max_score_difference"] > FLOAT_TOLERANCE:
            raise InputError(
                f"The export's scores are off by up to {agreement['max_score_difference']:.3g}, so it was not kept."
            )
        write_json(folder / "results" / "export.json", {**agreement, "int8": int8})
    if int8 and exported.config.main_head.fitted.accuse_below is not None:
        _drop_threshold(cast(ExportedConfig, exported.config), folder)
    if agreement["same_label"] < INT8_AGREEMENT:
        logger.warning("The export often gives another label. Run `hf-detect evaluate` on it before relying on it.")
    return agreement


def _drop_threshold(config: ExportedConfig, folder: Path) -> None:
    """Take the threshold, and all that promises its error rate, out of a quantised model's folder."""
    config.forget_threshold()
    config.save_pretrained(folder)
    (folder / CALIBRATION_FILE).unlink(missing_ok=True)
    set_calibration_section(folder, [THRESHOLD_DROPPED])
    logger.warning(THRESHOLD_DROPPED)
