"""Running an exported model."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..errors import InputError, first_line, missing_extra
from ..model.scoring import Forward

INPUTS = ("input_ids", "attention_mask")
OUTPUTS = ("head_logits", "embeddings", "token_logits")


def onnx_forward(path: Path) -> Forward:
    try:
        import onnx
        import onnxruntime
    except ImportError:
        raise missing_extra("An exported model", "onnx") from None

    try:
        quantized = onnx.load(path, load_external_data=False).producer_name == "onnx.quantize"
        # One short text cannot keep several cores busy, so two run at a time. Each brings a thread of its own.
        texts_at_a_time = min(2, torch.get_num_threads()) if quantized else 1
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads() - texts_at_a_time + 1
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # their errors share no narrower base class
        raise InputError(f"{path} cannot be loaded: {first_line(error)}\nExport or copy it again.") from error

    def forward(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        inputs = dict(zip(INPUTS, (input_ids.numpy(), attention_mask.numpy()), strict=True))
        return tuple(map(torch.from_numpy, session.run(None, inputs)))

    def forward_alone(ids: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        length = int(mask.sum())
        return tuple(output[0] for output in forward(ids[None, :length], mask[None, :length]))

    def forward_each(input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        with ThreadPoolExecutor(texts_at_a_time) as threads:
            outputs = zip(*threads.map(forward_alone, input_ids, attention_mask), strict=True)
        return tuple(pad_sequence(list(rows), batch_first=True) for rows in outputs)

    # In 8 bits, a batch shares one scale for its activations, so a text's scores would depend on its neighbours.
    return forward_each if quantized else forward
