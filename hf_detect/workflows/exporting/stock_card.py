"""The card of a stock classifier. It is written anew, since the original's metrics and promises are not about it."""

import re
from pathlib import Path

from huggingface_hub import ModelCardData
from transformers import PreTrainedModel

from ...model.heads import Head
from ...model.settings import DetectorSettings
from ...output.atomic import read_text_or_empty, write_text
from ...utils.templates import markdown_text
from .folding import flag_threshold, threshold_logits
from .stock_heads import LARGE

# What holds for the export too, in a card that training wrote: its warnings in bold, and where its weights come from.
CAVEAT = re.compile(r"^\*\*.+\*\*$", re.MULTILINE)
DATA_SECTION = re.compile(r"^## Data\n\n(Trained on .+)$", re.MULTILINE)
METADATA = re.compile(r"^(base_model|license): (\S+)$", re.MULTILINE)
# `adopt_card` replaces NAME.
CARD = """\
---
{metadata}
---

# NAME

The main head of a text detector, exported by hf_detect as a stock `{architecture}`.
{caveats}
## Use

```python
from transformers import pipeline

detect = pipeline("text-classification", model="NAME", truncation=True)
print(detect("Put the text that you want to check here.", top_k=None))
```

{use}
{data}
## What stayed behind

{left_behind}

## Limits

- A score is evidence, not proof. Do not accuse or punish anyone on this model's word alone.
- No error rate is promised for this export. Measure false positives on your own texts first.
- Expect more errors on other sources, topics, languages and generators than those it learnt from, on simple or
  second-language prose, and on text that was reworded to evade it.
- Its head was constructed and not trained. To fine-tune further, start from the original.
"""


def _rule(head: Head) -> str:
    """Return the sentences that say how to read the export's scores."""
    rule = "Its answer is every tag with a score over 0.5." if head.is_multi_label else "Its answer is its top class."
    if head.negative_label is not None:
        rule += f" “{markdown_text(head.negative_label)}” calls for no action."
    if threshold_logits(head).any():
        rule += " The original's thresholds are part of its scores, so do not read those as probabilities."
    return rule


def _approximations(head: Head) -> list[str]:
    """Return the parts of the main head's decision rule that a top class, or tags over 0.5, cannot express."""
    fitted = head.fitted
    parts = []
    if flag_threshold(head) is not None:
        if flag_threshold(head) != fitted.accuse_below:
            parts.append("The threshold for each length. All texts get that of short ones, so fewer are flagged.")
        if head.negative_label is None:
            parts.append("Each tag's own threshold. All tags have the one for flagging.")
        elif head.is_multi_label or len(head.classes) > 2:
            parts.append(
                "Flags that the top class does not show. To apply the threshold exactly, flag a text where the score "
                f"of {head.negative_label!r} is under 0.5."
            )
    if getattr(head, "at_least_one", False) or getattr(head, "fallback", None):
        parts.append("The tag that a text gets if none passes its threshold.")
    return parts


def left_behind(config: DetectorSettings, has_graph: bool) -> list[str]:
    """Return a sentence or two on each thing that the original does and its stock classifier does not."""
    main, *others = config.heads
    parts = [f"Long texts. The export reads only the first {config.window_length:,} tokens."]
    if config.reads_passages:
        parts.append(f"Passages. The original judges a text of over {config.long_words:,} words by its worst one.")
    if config.prose_only:
        parts.append("Judging only running prose. The export also reads references, which can get a human flagged.")
    if main.can_flag:
        parts.append(
            "Giving no verdict. The export also answers for an empty or unfamiliar text, for one in another language "
            "or of unusual length, and where the original is uncertain."
        )
    if config.targets:
        parts.append("The promise of an error rate, which was for the original's verdicts.")
    parts += _approximations(main)
    if others:
        parts.append(f"The other heads: {', '.join(head.name for head in others)}.")
    if any(head.fitted.override_threshold not in (None, 1) for head in others):
        parts.append("Their override of the main head, so some texts get another class, and may be flagged.")
    if config.reads_tokens:
        parts.append("The scores of sentences.")
    if not has_graph:
        parts.append("The graph for transformers.js, which needs the onnx extra and a backbone that can be traced.")
    return parts


def write_card(folder: Path, source: Path, config: DetectorSettings, stock: PreTrainedModel, parts: list[str]) -> None:
    """Write the card of the export of the model in `source`. `parts` is what `left_behind` returned."""
    original = read_text_or_empty(source / "README.md")
    introduction = original.partition("\n## ")[0]
    head = config.main_head
    use = [f"Its classes are {' · '.join(map(markdown_text, head.classes))}. {_rule(head)}"]
    if config.cleaning != "none":
        use.append("Its tokenizer cleans texts as in training.")
    if config.context_columns:
        use.append('It learnt each text with its context. Give that as `{"text": ..., "text_pair": ...}`.')
    if any(weight.max() >= LARGE for weight in stock.parameters()):
        use.append("Run it in float32 or bfloat16. Its last layer overflows in float16.")
    metadata = ModelCardData(
        library_name="transformers", pipeline_tag="text-classification", **dict(METADATA.findall(introduction))
    )
    card = CARD.format(
        metadata=metadata.to_yaml(),
        architecture=type(stock).__name__,
        caveats="".join(f"\n{caveat}\n" for caveat in CAVEAT.findall(introduction)),
        use="\n".join(use),
        data="".join(f"\n## Data\n\n{text}\n" for text in DATA_SECTION.findall(original)),
        left_behind="\n".join(f"- {markdown_text(part)}" for part in parts),
    )
    write_text(folder / "README.md", card)
