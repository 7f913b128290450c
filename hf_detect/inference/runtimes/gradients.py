"""Integrated gradients of a torch model, along the line from padding to each token's embedding."""

import numpy as np
import torch
from torch import Tensor

from ...model.backbones import BERT_FAMILY
from ...model.decisions import decide
from ...model.modeling import DetectorModel

# Each step costs about two forward passes.
STEPS = 4
MIN_PROBABILITY = 1e-15


def reads_embeddings(model: DetectorModel) -> bool:
    """Return whether the model takes embeddings in place of token ids. Some need the ids to find the last one."""
    backbone = model.config.text_config
    if model.config.pooling == "classifier":
        return backbone.model_type in BERT_FAMILY
    return not backbone.is_encoder_decoder


def _log_odds(model: DetectorModel, logits: Tensor, classes: Tensor) -> Tensor:
    """Return the log-odds of one class of the main head for each row of the heads' raw logits."""
    heads = model.config.heads
    scores = decide(heads, logits.cpu().double())[heads[0].name].scores
    return scores[torch.arange(len(classes)), classes].logit(MIN_PROBABILITY)


@torch.inference_mode(False)
@torch.enable_grad()
def integrated_gradients(
    model: DetectorModel,
    in_bf16: bool,
    ids: np.ndarray,
    baseline_ids: np.ndarray,
    mask: np.ndarray,
    classes: np.ndarray,
) -> np.ndarray:
    """Return how much each token of a right-padded batch adds to the log-odds of its row's class, over its baseline."""
    embed = model.backbone.get_input_embeddings()
    baseline = embed(torch.from_numpy(baseline_ids).to(model.device)).detach()
    difference = embed(torch.from_numpy(ids).to(model.device)).detach() - baseline
    attention_mask = torch.from_numpy(mask).to(model.device)
    total = torch.zeros(ids.shape, device=model.device)
    for step in range(STEPS):
        embeddings = (baseline + (step + 0.5) / STEPS * difference).requires_grad_()
        with torch.autocast(model.device.type, torch.bfloat16, enabled=in_bf16):
            logits = model(inputs_embeds=embeddings, attention_mask=attention_mask).head_logits
        [gradient] = torch.autograd.grad(_log_odds(model, logits, torch.from_numpy(classes)).sum(), embeddings)
        total += (gradient * difference).sum(-1) / STEPS
    return total.cpu().numpy()
