"""The settings of augmentation, shared by `hf-detect train` and `hf-detect augment`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from ..errors import InputError, quoted_list
from .fields import Affects, setting

METHODS = ("aeda", "mlm", "code_switch", "back_translation")


def check_methods(methods: Sequence[str]) -> None:
    """Raise an `InputError` if one of these is no method of augmentation."""
    unknown = [method for method in methods if method not in METHODS]
    if unknown:
        raise InputError(f"Unknown augmentation {quoted_list(unknown)}. Choose from {quoted_list(METHODS)}.")


@dataclass
class AugmentationSettings:
    """Augmentation"""

    augment: list[str] = setting([], f"Add a variant of each text by each of these methods: {', '.join(METHODS)}.")
    mlm_model: str = setting("FacebookAI/xlm-roberta-large", "The masked language model of the method `mlm`.")
    translation_model: str = setting(
        "Helsinki-NLP/opus-mt-{source}-{target}", "The Marian models; {source} and {target} are language codes."
    )
    language: str = setting(
        "en", "The language of rows without a `lang` or `language` column, and of the rules that split sentences."
    )
    augment_cache: Annotated[str | None, Affects.OUTPUT] = setting(
        None, "The folder of cached variants and teachers' scores. By default hf_detect in HF_HOME."
    )

    @property
    def augmentation_methods(self) -> list[str]:
        """The methods to apply. `--augment none` cancels those of a config."""
        methods = [] if self.augment == ["none"] else self.augment
        check_methods(methods)
        return methods
