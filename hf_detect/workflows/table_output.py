"""An `output` that may be left out, for the functions that also return their rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..data.io.outputs import Rows, check_format, write_table
from ..output.files import claim_files


@contextmanager
def table_output(
    output: str | Path | None, inputs: Sequence[object], overwrite: bool = False
) -> Iterator[Callable[..., None]]:
    """Claim the file before the work, and yield a function that writes rows to it. Without a file, it does nothing."""
    if output is None:
        yield lambda *_: None
        return
    path = Path(output).expanduser()
    check_format(path)
    with claim_files([path], inputs, overwrite) as claimed:

        def write(rows: Rows, first_columns: Sequence[str] = ()) -> None:
            with claimed.writing() as scratch:
                write_table(scratch / path.name, rows, first_columns)

        yield write
