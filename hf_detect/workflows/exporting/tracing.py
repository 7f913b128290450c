"""Tracing a network into an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import nn

from ...errors import InputError, first_line
from ...inference.runtimes.onnx import INPUTS


def can_trace() -> bool:
    """Return whether the `onnx` extra is installed."""
    return all(map(find_spec, ("onnx", "onnxruntime", "onnxscript")))


@contextmanager
def quiet() -> Iterator[None]:
    """Silence the exporter and the quantiser, which give advice that a user cannot act on."""
    disabled_level = logging.root.manager.disable
    handler = logging.NullHandler()
    logging.disable(logging.WARNING)
    logging.root.addHandler(handler)  # or `logging.warning` adds one that then repeats our own messages
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(handler)
        logging.disable(disabled_level)


@quiet()
def write_graph(network: nn.Module, kind: str, outputs: Sequence[str], path: Path, external_data: bool) -> None:
    """Trace a network on a padded batch, and write its graph for any batch size and length.

    Args:
        kind: The backbone's model type, for the message if it cannot be traced.
        external_data: Put the weights into a second file, even if the graph's has room for them.
    """
    input_ids = torch.full((2, 7), 5)
    attention_mask = torch.tensor([[1] * 7, [1] * 5 + [0] * 2])
    axes = dict.fromkeys(range(2), torch.export.Dim.DYNAMIC)
    try:
        program = torch.onnx.export(
            network.eval(),
            (input_ids, attention_mask),
            input_names=INPUTS,
            output_names=outputs,
            dynamic_shapes=(axes, axes),
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"A {kind} backbone cannot be exported: {first_line(error.__cause__ or error)}") from error
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this machine
    program.save(path, external_data=external_data)
