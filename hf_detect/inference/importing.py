"""Converting a transformers sequence classifier to a finished detector, so that no other code knows the difference."""

import json
import shutil
import tempfile
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend
from transformers.dynamic_module_utils import get_class_from_dynamic_module

from ..errors import InputError, quoted_list
from ..model.backbones import token_limit
from ..model.configuration import DetectorConfig
from ..model.modeling import DetectorModel
from ..model.stock_classifiers import (
    CONFIG_CLASS,
    MODEL_CLASS,
    TRUSTED_CLASSES,
    classifier_class,
    classifier_config,
    detach_last_layer,
)
from ..output.atomic import write_text
from ..utils.pretrained import loading, without_progress_bars
from ..utils.progress import log
from ..utils.templates import render
from .classifier_configs import detects_machine_text, head_of

# Raise it whenever the conversion changes. The cache then fills anew.
FORMAT_VERSION = 1
# A decoder may take far more tokens than it has ever classified, or than fit in memory.
MAX_WINDOW = 8192
MIN_WORDS_FOR_AUTHORSHIP = 25
TOLERANCE = 1e-3
CHECK_TEXTS = ["A text to be checked.", "Yes"]


def _with_full_references(name: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Return a config whose `auto_map` says in which repository or folder each class is."""
    folder = Path(name).expanduser()
    source = folder.resolve() if folder.exists() else name
    auto_map = stored.get("auto_map") or {}
    references = {kind: auto_map[kind] for kind in (CONFIG_CLASS, MODEL_CLASS) if kind in auto_map}
    rest = {key: value for key, value in stored.items() if key not in ("auto_map", "custom_pipelines")}
    full = {kind: entry if "--" in entry else f"{source}--{entry}" for kind, entry in references.items()}
    return rest | {"auto_map": full} if full else rest


def trust_code(name: str, stored: dict[str, Any]) -> None:
    """Run the code that a classifier's config names, so that this process can load the classifier from now on."""
    for reference in _with_full_references(name, stored).get("auto_map", {}).values():
        source, class_name = reference.rsplit("--", 1)
        with loading(name, "model's code"):
            TRUSTED_CLASSES[reference] = get_class_from_dynamic_module(class_name, source)


def load_classifier(name: str, stored: dict[str, Any], **options: Any) -> PreTrainedModel:
    """Load a classifier whose `config.json` holds `stored`. `options` go to `from_pretrained`."""
    with loading(name, "model"):
        config = classifier_config(_with_full_references(name, stored))
        location = Path(name).expanduser() if Path(name).expanduser().exists() else name
        model, report = classifier_class(config).from_pretrained(
            location, config=config, output_loading_info=True, **options
        )
    if report["missing_keys"]:
        missing = quoted_list(sorted(report["missing_keys"]), 3)
        raise InputError(f"{name} lacks the weights {missing}, so its scores would be random. Save it again.")
    return model


def _generic_tokenizer(tokenizer: PreTrainedTokenizerBase, length: int) -> TokenizersBackend:
    """Return a copy of a tokenizer that gives the same tokens, and that loads from its `tokenizer.json` alone."""
    state = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    special_tokens = tokenizer.special_tokens_map
    return TokenizersBackend(
        tokenizer_object=Tokenizer.from_str(json.dumps(state)),
        **{"pad_token": special_tokens.get("eos_token", special_tokens.get("unk_token")), **special_tokens},
        model_max_length=length,
        model_input_names=["input_ids", "attention_mask"],
        padding_side="right",
        split_special_tokens=tokenizer.split_special_tokens,
    )


@torch.no_grad()
def _as_detector(name: str, stored: dict[str, Any]) -> DetectorModel:
    """Load a classifier as a detector, and raise an `InputError` unless it gives the same logits."""
    head = head_of(name, stored)
    classifier = load_classifier(name, stored, dtype=torch.float32).eval()
    with loading(name, "model"):
        tokenizer = AutoTokenizer.from_pretrained(classifier.name_or_path, trust_remote_code=False)
        if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
            raise InputError(f"{name} has no fast tokenizer. Save its tokenizer beside it.")
        expected = torch.cat([classifier(**tokenizer(text, return_tensors="pt")).logits for text in CHECK_TEXTS])
        last_layer = detach_last_layer(classifier)

    limits = (token_limit(classifier.base_model, tokenizer.model_max_length), tokenizer.model_max_length, MAX_WINDOW)
    generic = _generic_tokenizer(tokenizer, int(min(limits)))
    # A decoder finds each text's last token by the padding that its config names.
    text_config = classifier.config.get_text_config()
    if text_config.pad_token_id is None:
        text_config.pad_token_id = generic.pad_token_id
    elif hasattr(classifier, "score"):
        generic.pad_token = generic.convert_ids_to_tokens(text_config.pad_token_id)
    judges_authorship = detects_machine_text(name, head)
    config = DetectorConfig(
        text_config=classifier.config,
        pooling="classifier",
        classifier_width=last_layer.in_features,
        window_length=generic.model_max_length,
        cleaning="none",
        head_dropout=0.0,
        head_losses={},
        judges_authorship=judges_authorship,
        min_words=MIN_WORDS_FOR_AUTHORSHIP if judges_authorship else 1,
        label_layout={head.name: {"name": head.name}},
        has_unrecorded_rows=True,
    )
    config.set_heads([head])
    model = DetectorModel.from_backbone(classifier, config).eval()
    model.classifier.weight.copy_(last_layer.weight)
    if last_layer.bias is not None:
        model.classifier.bias.copy_(last_layer.bias)
    model.tokenizer = generic
    logits, _ = model.encode(**generic(CHECK_TEXTS, padding=True, return_tensors="pt"))
    if not logits.allclose(expected, atol=TOLERANCE, rtol=TOLERANCE):
        raise InputError(f"{name} gives other scores in a batch of texts than for each alone, so it cannot be used.")
    return model


def imported(name: str, source: Path, stored: dict[str, Any]) -> Path:
    """Return the folder of a classifier's conversion to a detector. It is made on the first call, and then cached.

    Args:
        source: The folder of the classifier's `config.json`, which holds `stored`. For a model from the Hub, it is the
            snapshot of one commit, which may still lack the other files.
    """
    from huggingface_hub.constants import HF_HOME

    is_local = Path(name).expanduser().exists()
    files = sorted(path for path in source.iterdir() if path.is_file()) if is_local else []
    version = [source.name, *((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files)]
    keys = (str(source.resolve()) if is_local else name, json.dumps(version))
    of_model, of_version = (sha256(key.encode(errors="replace")).hexdigest()[:16] for key in keys)
    versions = Path(HF_HOME, "hf_detect", f"imported-v{FORMAT_VERSION}", of_model)
    folder = versions / of_version / (source.resolve() if is_local else Path(name)).name
    versions.mkdir(parents=True, exist_ok=True)
    with FileLock(versions.with_suffix(".lock")):
        if not folder.exists():
            log(f"Reading {name} as a detector. That is done once.")
            model = _as_detector(name, stored)
            for earlier in versions.iterdir():
                shutil.rmtree(earlier)
            with tempfile.TemporaryDirectory(dir=versions) as scratch, without_progress_bars():
                model.save_pretrained(Path(scratch, folder.name))
                card = render("inference/imported_card.md.jinja", name=folder.name, hub_name=None if is_local else name)
                write_text(Path(scratch, folder.name, "README.md"), card)
                folder.parent.mkdir()
                Path(scratch, folder.name).rename(folder)
    return folder
