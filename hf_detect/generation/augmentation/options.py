"""The settings of augmentation, shared by the recipes and `hf-detect augment`."""

from dataclasses import dataclass, field
from typing import Any

METHODS = ("aeda", "mlm", "code_switch", "back_translation")


def setting(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass
class AugmentationOptions:
    augment: list[str] = field(
        default_factory=list, metadata={"help": f"Add a variant of each text by: {' '.join(METHODS)}, or none."}
    )
    mlm_model: str = setting("FacebookAI/xlm-roberta-large", "The masked language model of `mlm`.")
    translation_model: str = setting(
        "Helsinki-NLP/opus-mt-{source}-{target}", "The Marian models; {source} and {target} are language codes."
    )
    language: str = setting(
        "en", "The language of rows that have no `lang` or `language` column, and of sentence rules."
    )
    augment_cache: str | None = setting(None, "The folder of cached variants; by default hf_detect in HF_HOME.")
