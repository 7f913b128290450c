"""The settings of `hf-detect mirror`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Le

from .fields import Positive, setting

Kind = Literal["anew", "continued", "polished", "mixed", "humanized"]
LOCAL = "local:"
KEY_VARIABLE = "HF_DETECT_ENDPOINT_KEY"
OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"


@dataclass
class MirrorSettings:
    """Generators"""

    generator: list[str] = setting(
        [],
        "Language models, each of which mirrors every text. In `build`, the last of several mirrors only the test "
        f"texts. With --endpoint, {LOCAL}NAME runs on this machine.",
    )
    endpoint: str | None = setting(
        None,
        "An OpenAI-compatible address, such as http://127.0.0.1:8080/v1. "
        f"Its key comes from {KEY_VARIABLE}, or for OpenAI itself from {OPENAI_KEY_VARIABLE}.",
    )
    extra_body: dict[str, object] | str | None = setting(
        None, "A JSON object of fields to set in each request to the endpoint. A value of null drops the field."
    )
    skip_failed: bool = setting(False, "Go on without the texts whose requests to the endpoint fail.")
    kinds: list[Kind] = setting(
        [], "How the machine takes part. By default anew, and for PAN all that it has classes for."
    )
    genre: str | None = setting(None, "What the texts are, such as 'school essay'. By default the column `genre`.")
    prompts: str | None = setting(None, "Your own prompts: a file with one in each row.")
    concurrency: Annotated[int, Ge(1), Le(1024)] | None = setting(
        None, "Texts written at a time. By default 4 at an endpoint, and 32 on this machine."
    )
    timeout: Positive = setting(300.0, "Seconds to wait for an endpoint's answer before asking again.")
    cache: str | None = setting(None, "The folder of cached answers. By default hf_detect in HF_HOME.")
