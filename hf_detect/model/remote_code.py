"""Saving the code that lets plain transformers load a detector."""

from pathlib import Path

from transformers.dynamic_module_utils import custom_object_save

from .configuration import DetectorConfig
from .modeling import DetectorModel
from .pipeline import DetectorPipeline

MODEL = f"modeling.{DetectorModel.__name__}"
ENTRY_POINTS = {
    "auto_map": {
        "AutoConfig": f"configuration.{DetectorConfig.__name__}",
        "AutoModel": MODEL,
        "AutoModelForSequenceClassification": MODEL,
    },
    "custom_pipelines": {
        "text-classification": {"impl": f"pipeline.{DetectorPipeline.__name__}", "pt": ["AutoModel"], "type": "text"}
    },
}


def save_code(folder: Path) -> None:
    for entry_point in (DetectorModel, DetectorPipeline):
        custom_object_save(entry_point, folder)
