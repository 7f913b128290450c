"""An `output` that may be left out, for the functions that also return their rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ..claims import output_file
from ..data.io.outputs import check_format, write_table


@contextmanager
def table_output(output: str | Path | None, inputs: Sequence[object]) -> Iterator[Callable[..., None]]:
    """Claims the file before the work. Yields `write_table` for it, or without a file, a function that does nothing."""
    if output is None:
        yield lambda *_: None
        return
    check_format(path := Path(output).expanduser())
    with output_file(path, inputs):
        yield partial(write_table, path)
