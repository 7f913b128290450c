"""The settings of `hf-detect mirror`."""

from dataclasses import dataclass
from typing import Literal

from .fields import setting
from .generators import LOCAL, GeneratorSettings

Kind = Literal["anew", "continued", "polished", "mixed", "humanized"]


@dataclass
class MirrorSettings(GeneratorSettings):
    """Generators"""

    generator: list[str] = setting(
        [],
        "Language models, each of which mirrors every text. In `build`, the last of several mirrors only the test "
        f"texts. With --endpoint, {LOCAL}NAME runs on this machine.",
    )
    kinds: list[Kind] = setting(
        [], "How the machine takes part. By default anew, and for PAN all that it has classes for."
    )
    genre: str | None = setting(None, "What the texts are, such as 'school essay'. By default the column `genre`.")
    prompts: str | None = setting(None, "Your own prompts: a file with one in each row.")
