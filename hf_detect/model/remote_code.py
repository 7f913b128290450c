"""The code that lets plain transformers load a detector, and the snippet in its card that shows how."""

import json
import re
from pathlib import Path

from transformers.dynamic_module_utils import custom_object_save

MODEL = "modeling.DetectorModel"
PIPELINE = {"impl": "pipeline.DetectorPipeline", "pt": ["AutoModel"], "type": "text"}
FRONT_MATTER = re.compile(r"---\n.*?\n---\n", re.DOTALL)
TITLE = re.compile(r"^# .*", re.MULTILINE)
NAME_IN_SNIPPET = re.compile(r'(?<=pipeline\("text-classification", model=)"(?:[^"\\\n]|\\.)*"')
# Stored cards can name the training and dev files. A data set from the Hub keeps its name.
TRAINING_FILE = re.compile(r"^(Trained on [\d,]+ rows) of (?!hub:).*?(?=\. The [\d,]+ dev rows are)", re.MULTILINE)
DEV_FILE = re.compile(r"(The [\d,]+ dev rows are) of (?!hub:).*?(?=\.(?: It went on| It learnt|$))", re.MULTILINE)
CARD_WITHOUT_METRICS = """\
---
library_name: transformers
pipeline_tag: text-classification
tags:
- hf_detect
---

# NAME

A text detector in the format of hf_detect.

**No metrics are recorded for these weights.** Measure its errors on your own texts with `hf-detect evaluate`.

## Use

```python
from transformers import pipeline

detect = pipeline("text-classification", model="NAME", trust_remote_code=True)
print(detect("Put the text that you want to check here."))
```

## Limits

- A score is evidence, not proof. Do not accuse or punish anyone on this model's word alone.
"""


def entry_points() -> dict[str, dict]:
    """Return the entries of `config.json` that tell the auto classes and `pipeline` which of our classes to load."""
    models = dict.fromkeys(("AutoModel", "AutoModelForSequenceClassification"), MODEL)
    return {
        "auto_map": {"AutoConfig": "configuration.DetectorConfig", **models},
        "custom_pipelines": {"text-classification": dict(PIPELINE)},
    }


def save_code(model_class: type, folder: Path) -> None:
    """Copy the source file of the model, and all that it imports from its package, into a model's folder."""
    custom_object_save(model_class, folder)


def renamed_card(text: str, name: str) -> str:
    """Return a model card that loads `name` in its snippet, has its last part as the title, and names no file."""
    text = DEV_FILE.sub(r"\1 from another file", TRAINING_FILE.sub(r"\1", text))
    front_matter = FRONT_MATTER.match(text)
    body_start = front_matter.end() if front_matter else 0
    title = re.sub(r"[^\w .-]|_", r"\\\g<0>", " ".join(Path(name).name.split()))  # escaped for Markdown
    body = TITLE.sub(lambda _: f"# {title}", text[body_start:], count=1)
    return text[:body_start] + NAME_IN_SNIPPET.sub(lambda _: json.dumps(name), body)
