"""Keeping the hidden states between layers in bf16, where autocast would cast them up and down in every layer."""

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers import PreTrainedModel


def bf16_hidden_states(backbone: PreTrainedModel) -> RemovableHandle:
    """Cast a BERT-like backbone's embeddings to bf16 under a CPU's autocast. Closing the result undoes it.

    The residual sums and the layer norms then stay in bf16. The weights and their gradients keep their type.
    """

    def cast(_module: nn.Module, _inputs: object, embeddings: Tensor) -> Tensor:
        return embeddings.bfloat16() if torch.is_autocast_enabled("cpu") else embeddings

    return backbone.embeddings.register_forward_hook(cast)
