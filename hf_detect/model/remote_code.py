"""Saving the code that lets plain transformers load a detector."""

from pathlib import Path

from transformers.dynamic_module_utils import custom_object_save

MODEL = "modeling.DetectorModel"
PIPELINE = {"impl": "pipeline.DetectorPipeline", "pt": ["AutoModel"], "type": "text"}


def entry_points() -> dict[str, dict]:
    """The config's keys that name the classes."""
    models = dict.fromkeys(("AutoModel", "AutoModelForSequenceClassification"), MODEL)
    return {
        "auto_map": {"AutoConfig": "configuration.DetectorConfig", **models},
        "custom_pipelines": {"text-classification": dict(PIPELINE)},
    }


def save_code(model_class: type, folder: Path) -> None:
    # Slow to import. Being named here also makes transformers fetch the pipeline's files with the model's.
    from .pipeline import DetectorPipeline

    for entry_point in (model_class, DetectorPipeline):
        custom_object_save(entry_point, folder)
