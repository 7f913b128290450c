"""The card that a calibrated or exported model takes over from its original."""

import json
import re
from pathlib import Path

from ..model.remote_code import renamed_card
from .atomic import write_text
from .model_files import ONNX_FILE

USE_SECTION = re.compile(r"^```python\nfrom transformers import pipeline\n.*?^```\n", re.MULTILINE | re.DOTALL)
PIPELINE_NOTE = re.compile(r"The pipeline gives the first head\.\sFor every head, use \S+\n")
CALIBRATION_HEADING = "\n## Calibration\n"
EXPORT_SNIPPET = """\
```python
from hf_detect import Detector

detector = Detector.from_pretrained({name})
print(detector.predict(["Put the text that you want to check here."]))
```
"""


def set_calibration_section(folder: Path, paragraphs: list[str]) -> None:
    """End the card in `folder` with a section on calibration, in place of any earlier one."""
    card = folder / "README.md"
    text = card.read_text(encoding="utf-8").split(CALIBRATION_HEADING)[0] if card.exists() else ""
    write_text(card, text + CALIBRATION_HEADING + "".join(f"\n{paragraph}\n" for paragraph in paragraphs))


def adopt_card(folder: Path, name: str) -> None:
    """Rewrite the card that was copied into `folder`, if any, so that it names and loads the model `name`."""
    card = folder / "README.md"
    if not card.exists():
        return
    text = renamed_card(card.read_text(encoding="utf-8"), name)
    if (folder / ONNX_FILE).exists():
        text = USE_SECTION.sub(lambda _: EXPORT_SNIPPET.format(name=json.dumps(name)), text)
        text = PIPELINE_NOTE.sub("It is an ONNX export, which plain transformers does not load.\n", text)
    write_text(card, text)
