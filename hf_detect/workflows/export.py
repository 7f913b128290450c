"""`export`: a model as an ONNX graph or as a stock transformers classifier, checked against the original."""

import logging
from pathlib import Path

from ..data.io.reader import Data, read_as
from ..errors import InputError, quoted_list
from ..inference.detector import Detector, scorer_of
from ..inference.model_folders import find_model, trust_remote_code_of
from ..inference.scorer import Scorer
from ..output.atomic import write_json
from ..output.directory import OutputDir
from ..output.model_files import EXPORT_FILE, ONNX_FILE
from ..tasks.pan.task import SAMPLE
from ..utils.processes import preserving_global_state
from .exporting.agreement import Agreement, texts_to_check
from .exporting.onnx import export_onnx
from .exporting.stock import export_stock

logger = logging.getLogger(__name__)

FORMATS = ("onnx", "transformers")
# There is a warning if a smaller fraction of the texts keep their label.
MIN_AGREEMENT = 0.95


@preserving_global_state()
def export(
    model: Detector | str | Path,
    *,
    output: str | Path,
    format: str = "onnx",
    int8: bool = False,
    check_file: Data | None = None,
    trust_remote_code: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Agreement:
    """Write a model for another runtime and check it against the original, as `hf-detect export` does.

    Unless it is quantised, an export whose scores are off by more than 0.001 is not kept.

    Args:
        model: A `Detector`, or a finished model's folder or Hub name. It cannot be an ensemble.
        output: A new folder for the exported model.
        format: `onnx` for the whole detector as a graph, or `transformers` for its main head as a stock sequence
            classifier, which loads without `trust_remote_code`.
        int8: With `onnx`: quantise the weights to 8 bits. That drops a calibrated threshold.
        check_file: Texts to check the export on: a file, a DataFrame, a Dataset or a list of dicts. By default the
            sample inside the package.
        trust_remote_code: Run the code that a classifier brings, if it needs any.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.

    Returns:
        The agreement with the original: `texts_checked`, `same_label`, `mean_score_difference` and
        `max_score_difference`. A stock classifier that can flag texts also has `same_flag`.
    """
    if trust_remote_code:
        trust_remote_code_of(model)
    if format not in FORMATS:
        raise InputError(f"--format must be one of {quoted_list(FORMATS)}, not {format!r}.")
    if int8 and format != "onnx":
        raise InputError("--int8 is for --format onnx. Leave out one of the two.")
    name = _name_of(model)
    file = str(SAMPLE) if check_file is None else read_as(check_file, encoding, sheet)
    with OutputDir.open(Path(output).expanduser(), [name, file]) as out, out.derived_model() as folder:
        source = find_model(name)
        if (source / ONNX_FILE).exists():
            raise InputError(f"{name} is already exported. Give the model that it was made from.")
        original = Scorer.load(source, "cpu", "float32")
        texts = texts_to_check(file, original)
        if format == "onnx":
            agreement = export_onnx(original, folder, texts, int8)
        else:
            agreement = export_stock(original, name, folder, texts)
        (folder / EXPORT_FILE).parent.mkdir(exist_ok=True)
        write_json(folder / EXPORT_FILE, {**agreement, "int8": int8})
    if min(agreement["same_label"], agreement.get("same_flag", 1)) < MIN_AGREEMENT:
        logger.warning("The export often gives another label. Run `hf-detect evaluate` on it before relying on it.")
    return agreement


def _name_of(model: Detector | str | Path) -> str:
    """Return the folder or Hub name to load a model from. The export is made from its files, in float32."""
    if isinstance(model, str | Path):
        return str(model)
    scorer = scorer_of(model)
    if len(scorer.folders) > 1:
        raise InputError(f"This detector is an average of several models. Export one, such as {scorer.folder}.")
    scorer.check_folder_is_as_loaded()
    return str(scorer.folder)
