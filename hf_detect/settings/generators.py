"""The settings that say which language models are asked and how, for `mirror`, `build` and `label`."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le

from .fields import Positive, setting

LOCAL = "local:"
KEY_VARIABLE = "HF_DETECT_ENDPOINT_KEY"
OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"


@dataclass
class GeneratorSettings:
    """Generators"""

    generator: list[str] = setting(
        [], f"Language models, each of which labels every text. With --endpoint, {LOCAL}NAME runs on this machine."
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
    concurrency: Annotated[int, Ge(1), Le(1024)] | None = setting(
        None, "Requests at a time. By default 4 at an endpoint, and 32 for mirrors on this machine."
    )
    timeout: Positive = setting(300.0, "Seconds to wait for an endpoint's answer before asking again.")
    cache: str | None = setting(None, "The folder of cached answers. By default hf_detect in HF_HOME.")

    def is_at_endpoint(self, name: str) -> bool:
        """Return whether a generator is behind the endpoint. Any other runs in this process."""
        return bool(self.endpoint) and not name.startswith(LOCAL)
