"""`hf-detect mirror`: each human text, followed by its mirrors.

A mirror is a machine text that differs from a human one in authorship alone: it has the same topic and length.
"""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..data.io.outputs import table_output
from ..data.io.reader import Data, Example, read_as, read_examples
from ..data.io.rows import is_blank, normalize_name
from ..data.labels.spans import SPANS_COLUMN
from ..data.labels.votes import class_name
from ..data.splits import GROUP_COLUMN
from ..errors import InputError, quoted_list
from ..generation.cache import open_cache
from ..generation.clients.base import Client, Request
from ..generation.clients.conversations import run_conversations
from ..generation.clients.endpoint import EndpointClient
from ..generation.mirroring.kinds import MAX_WORDS, Mirror, Original, mirror_of, split_long_text
from ..generation.mirroring.prompts import PROMPTS, read_prompts
from ..model.prose import running_prose
from ..model.texts import encodable
from ..settings.generators import LOCAL
from ..settings.mirroring import Kind, MirrorSettings
from ..tasks.base import task_named
from ..tasks.machine.scoring import HUMAN, MACHINE, SPELLINGS
from ..utils.processes import preserving_global_state
from .generators import cost_of, generator_settings

logger = logging.getLogger(__name__)

# Each kind's `label`, by task. PAN has no class for a text that is wholly a machine's, and its class 5 needs a person.
LABELS: dict[str, dict[Kind, int]] = {
    "machine": {"anew": 1, "continued": 1, "polished": 1, "mixed": 1, "humanized": 1},
    "pan": {"polished": 1, "humanized": 2, "continued": 3, "mixed": 4},
}
KINDS_WITH_SPANS = ("continued", "mixed")
# The columns that mirroring writes.
MIRROR_COLUMNS = ("id", "text", "label", "model", GROUP_COLUMN, "kind", SPANS_COLUMN)


@dataclass(frozen=True)
class HumanRow:
    """The output row of a human text, or of one part of a long text, with the example that it was made from."""

    cells: dict[str, object]
    example: Example

    @property
    def text(self) -> str:
        """The text to mirror."""
        return str(self.cells["text"])


@dataclass
class Mirrored:
    """The result of `mirror`.

    Attributes:
        rows: Each human text, followed by its mirrors. It is empty after a dry run.
        figures: The counts that the command prints.
    """

    rows: list[dict[str, object]]
    figures: dict[str, int]


class _Generated(NamedTuple):
    """A mirror, with the name of the generator that wrote it and its kind."""

    generator: str
    kind: Kind
    mirror: Mirror


@dataclass
class _Generation:
    """What came of asking the generators.

    Attributes:
        mirrors: The mirrors of each human row.
        attempted: The number of mirrors that were wanted.
        requests: The requests that the cache had no answer to.
        retries: How many times one of those was sent again.
        dropped: How many answers and requests came to nothing, by the reason.
    """

    mirrors: list[list[_Generated]]
    attempted: int
    requests: list[Request] = field(default_factory=list)
    retries: int = 0
    dropped: Counter[str] = field(default_factory=Counter)


@preserving_global_state()
def mirror(
    file: Data,
    *,
    output: str | Path | None = None,
    overwrite: bool = False,
    task: str = "machine",
    text_column: str | None = None,
    seed: int = 42,
    dry_run: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    **flags: Any,
) -> Mirrored:
    """Make training rows from human texts by having language models mirror them, as `hf-detect mirror` does.

    A mirror is a machine text that differs from a human one in authorship alone. The generators' answers are cached, so
    a call that is repeated asks only for what is missing.

    Args:
        file: Human texts: a file, a folder or zip of documents, a DataFrame, a Dataset or a list of dicts.
        output: A .jsonl, .csv or .parquet file for the rows. Without it, nothing is written.
        overwrite: Replace `output` even if hf_detect did not write it, or if it has been changed since.
        task: The task whose labels the rows get: `machine` or `pan`.
        text_column: The column of the texts. By default `text`.
        seed: The seed of all random choices.
        dry_run: Only estimate the requests and tokens. Nothing is sent, and no rows are written or returned.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.
        **flags: The command's other flags. `generator` is required, and names one or more language models. The others
            are `endpoint`, `extra_body`, `skip_failed`, `kinds`, `genre`, `prompts`, `concurrency`, `timeout`
            and `cache`.

    Returns:
        An object with `rows`, a list of dicts that `train` takes as it is, and `figures`, the counts that the command
        prints.
    """
    if task not in LABELS:
        raise InputError(f"--task must be one of {quoted_list(LABELS)}.")
    options = checked_options(flags, task)
    with table_output(None if dry_run else output, [file, options.prompts], overwrite) as write:
        examples = human_texts(read_as(file, encoding, sheet), text_column)
        mirrored = mirror_rows(human_rows(examples, text_column, task), options, task, seed, dry_run)
        write(mirrored.rows)
    return mirrored


def checked_options(flags: Mapping[str, Any], task: str = "machine") -> MirrorSettings:
    """Validate the flags, and return them as settings, with the task's default kinds."""
    options = generator_settings(MirrorSettings, flags)
    default_kinds: list[Kind] = ["anew"] if task == "machine" else list(LABELS[task])
    kinds = list(dict.fromkeys(options.kinds or default_kinds))
    unknown = [kind for kind in kinds if kind not in LABELS[task]]
    if unknown:
        raise InputError(
            f"The task {task!r} has no class for {quoted_list(unknown)}. It takes {quoted_list(LABELS[task])}."
        )
    return replace(options, kinds=kinds)


def human_texts(data: Data, text_column: str | None) -> list[Example]:
    """Read the texts to mirror, and raise an `InputError` if one is labelled as a machine's."""
    examples = read_examples(data, [text_column or "text"])
    for example in examples:
        label = example.row.get("label")
        if not is_blank(label) and SPELLINGS.get(normalize_name(class_name(label))) == MACHINE:
            raise example.row.error(
                f"the label {label!r} means a machine. Give human texts only, or rename that column."
            )
    return examples


def human_row(example: Example, text_column: str | None) -> HumanRow:
    """Return the output row of a human text: the columns that mirroring writes, and then the file's others."""
    row = example.row
    group = row.get(GROUP_COLUMN)
    cells: dict[str, object] = {
        "id": str(example.id),
        "text": encodable(example.text),
        "label": 0,
        "model": HUMAN,
        GROUP_COLUMN: f"text {example.id}" if is_blank(group) else class_name(group),
        "kind": HUMAN,
    }
    taken = {*MIRROR_COLUMNS, normalize_name(text_column or "text")}
    cells |= {name: value for name, value in row.values.items() if normalize_name(name) not in taken}
    # The file's columns of these names mean something else, and are kept beside ours.
    cells |= {f"original_{name}": row.get(name) for name in ("label", "model", "kind") if row.column(name)}
    return HumanRow(cells, example)


def human_rows(examples: Sequence[Example], text_column: str | None, task: str = "machine") -> list[HumanRow]:
    """Return an output row for each text, or for each part of one that is too long to mirror at once.

    It has only the running prose, if that is all that the task's models judge.
    """
    humans = []
    long_texts = 0
    for example in examples:
        human = human_row(example, text_column)
        parts = split_long_text(str(running_prose(human.text)) if task_named(task).prose_only else human.text)
        if len(parts) > 1:
            long_texts += 1
        for number, text in enumerate(parts, 1):
            row_id = f"{human.cells['id']}/{number}" if len(parts) > 1 else human.cells["id"]
            humans.append(HumanRow(human.cells | {"id": row_id, "text": text}, example))
    if long_texts:
        logger.info("%d texts of over %d words are cut into parts, each of which gets a row.", long_texts, MAX_WORDS)
    empty = [example.id for example in examples if not example.text.strip()]
    if empty:
        logger.warning("%d texts are empty, and get no mirror: %s.", len(empty), quoted_list(empty, 5))
    return humans


def mirror_rows(
    humans: Sequence[HumanRow], options: MirrorSettings, task: str, seed: int, dry_run: bool = False
) -> Mirrored:
    """Return the human rows, each followed by its mirrors. `options` must come from `checked_options`."""
    generation = _generate(humans, options, seed, dry_run)
    count = sum(map(len, generation.mirrors))
    if dry_run:
        return Mirrored([], {"human_texts": len(humans), "cached_mirrors": count, **cost_of(generation.requests)})
    dropped = generation.dropped.most_common()
    if not count:
        causes = ", ".join(f"{reason} ({times})" for reason, times in dropped) or "every text is empty"
        raise InputError(f"No mirror could be used: {causes}. Try another --generator, or your own --prompts.")

    has_spans = any(kind in KINDS_WITH_SPANS for kind in options.kinds)
    rows: list[dict[str, object]] = []
    for human, mirrors in zip(humans, generation.mirrors, strict=True):
        rows += _with_mirrors(human, mirrors, task, has_spans)
    counts = {
        "human_texts": len(humans),
        "mirrors": count,
        "given_up": generation.attempted - count,
        "requests": len(generation.requests) + generation.retries,
        **{f"dropped: {reason}": times for reason, times in dropped},
    }
    return Mirrored(rows, counts)


def _generate(humans: Sequence[HumanRow], options: MirrorSettings, seed: int, dry_run: bool) -> _Generation:
    """Ask each generator for a mirror of each kind for each text. In a dry run, only the cache answers."""
    prompts = read_prompts(options.prompts, humans[0].example.row) if options.prompts else PROMPTS
    originals = {index: _original(human, options) for index, human in enumerate(humans) if human.text.strip()}
    jobs = [(index, kind) for index in originals for kind in options.kinds]
    generation = _Generation(mirrors=[[] for _ in humans], attempted=len(jobs) * len(options.generator))
    dropped = generation.dropped
    clients = [_client(name, options) for name in options.generator]
    with open_cache(options.cache, "mirrors.sqlite", "--cache") as cache:
        while clients:
            client = clients.pop(0)  # so that a local model leaves memory before the next is loaded
            conversations = [mirror_of(originals[index], kind, prompts, seed, dropped) for index, kind in jobs]
            outcome = run_conversations(conversations, client, cache, dry_run=dry_run, skip_failed=options.skip_failed)
            generation.requests += outcome.requests
            generation.retries += client.retried.total()
            dropped.update(client.retried)
            dropped.update(failure.reason for failure in outcome.failures)
            for number, (index, kind) in enumerate(jobs):
                result = outcome.results.get(number)
                if result is not None:
                    generation.mirrors[index].append(_Generated(client.name, kind, result))
    return generation


def _original(human: HumanRow, options: MirrorSettings) -> Original:
    """Return what a prompt may use of a human text. Its genre is `--genre`, or else its cell in the column `genre`."""
    genre = options.genre
    if not genre:
        cell = human.example.row.get("genre")
        genre = "text" if is_blank(cell) else str(cell)
    return Original(human.text, human.example.row, genre)


def _client(name: str, options: MirrorSettings) -> Client:
    if options.is_at_endpoint(name):
        return EndpointClient(name, options)
    from ..generation.clients.local import LocalClient

    return LocalClient(name.removeprefix(LOCAL), options.concurrency)


def _with_mirrors(
    human: HumanRow, mirrors: Sequence[_Generated], task: str, has_spans: bool
) -> Iterator[dict[str, object]]:
    """Yield a human row, and then a row for each of its mirrors."""
    row = dict(human.cells)
    if has_spans:
        row[SPANS_COLUMN] = []
    yield row
    for generator, kind, result in mirrors:
        row = human.cells | {
            "id": f"{human.cells['id']}/{kind}/{generator}",
            "text": result.text,
            "label": LABELS[task][kind],
            "model": generator,
            "kind": kind,
        }
        if has_spans:
            spans = result.spans
            row[SPANS_COLUMN] = None if spans is None else [{"start": start, "end": end} for start, end in spans]
        yield row
