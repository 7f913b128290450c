"""The settings of `hf-detect mirror`."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from ..augmentation.options import setting
from ..clients.address import KEY_VARIABLE, OPENAI_KEY_VARIABLE

Kind = Literal["anew", "continued", "polished", "mixed", "humanized"]
LOCAL = "local:"


@dataclass
class MirrorOptions:
    generator: list[str] = field(
        default_factory=list,
        metadata={
            "help": f"Language models, each of which mirrors every text. With --endpoint, {LOCAL}NAME runs here."
        },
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
    kinds: list[Kind] = field(default_factory=list, metadata={"help": "How the machine takes part. By default anew."})
    genre: str | None = setting(None, "What the texts are, such as 'school essay'. By default the column `genre`.")
    prompts: str | None = setting(None, "Your own prompts: a file with one in each row.")
    concurrency: Annotated[int, Ge(1), Le(1024)] | None = setting(
        None, "Texts written at a time. By default 4 at an endpoint, and 32 here."
    )
    timeout: Annotated[float, Gt(0)] = setting(300.0, "Seconds to wait for an endpoint's answer before asking again.")
    cache: str | None = setting(None, "The folder of cached answers; by default hf_detect in HF_HOME.")
