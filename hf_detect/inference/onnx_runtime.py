"""Running an exported model."""

from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, first_line, missing_extra
from ..model.scoring import Forward

INPUTS = ("input_ids", "attention_mask")
OUTPUTS = ("head_logits", "embeddings")


def onnx_forward(path: Path) -> Forward:
    try:
        import onnxruntime
    except ImportError:
        raise missing_extra("An exported model", "onnx") from None

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base class
        raise InputError(f"{path} cannot be loaded: {first_line(error)}\nExport or copy it again.") from error

    def forward(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        logits, embeddings = session.run(
            OUTPUTS, dict(zip(INPUTS, (input_ids.numpy(), attention_mask.numpy()), strict=True))
        )
        return torch.from_numpy(logits), torch.from_numpy(embeddings)

    def forward_one_by_one(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        rows = zip(input_ids, attention_mask, attention_mask.sum(-1).tolist(), strict=True)
        logits, embeddings = zip(*(forward(ids[None, :n], mask[None, :n]) for ids, mask, n in rows), strict=True)
        return torch.cat(logits), torch.cat(embeddings)

    # In 8 bits, a batch shares one scale for its activations, so a text's scores would depend on its neighbours.
    return forward_one_by_one if session.get_modelmeta().producer_name == "onnx.quantize" else forward
