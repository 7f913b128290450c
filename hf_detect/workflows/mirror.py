"""`hf-detect mirror`: each human text, followed by its mirrors."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data.io.outputs import table_output
from ..data.io.reader import Data, Example, read_as, read_examples
from ..data.io.rows import is_blank, normalize_name
from ..data.labels.spans import SPANS_COLUMN
from ..data.labels.votes import class_name
from ..data.splits import GROUP_COLUMN
from ..errors import InputError, quoted_list
from ..generation.cache import open_cache
from ..generation.clients.base import Client, Request
from ..generation.clients.body import parse_extra_body
from ..generation.clients.conversations import run_conversations
from ..generation.clients.endpoint import EndpointClient
from ..generation.mirroring.kinds import MAX_WORDS, Mirror, Original, mirror_of, split_long_text
from ..generation.mirroring.prompts import BYTES_PER_TOKEN, PROMPTS, read_prompts
from ..model.texts import encodable
from ..settings.fields import hints_of
from ..settings.mirroring import LOCAL, MirrorSettings
from ..settings.validation import describe_unknown, validated
from ..tasks.machine.scoring import HUMAN, MACHINE, SPELLINGS
from ..utils.processes import preserving_global_state

logger = logging.getLogger(__name__)

# Each kind's `label`. PAN has no class for a text that is wholly a machine's, and its class 5 needs a person.
LABELS = {
    "machine": {"anew": 1, "continued": 1, "polished": 1, "mixed": 1, "humanized": 1},
    "pan": {"polished": 1, "humanized": 2, "continued": 3, "mixed": 4},
}
OWN_COLUMNS = ("id", "text", "label", "model", GROUP_COLUMN, "kind", SPANS_COLUMN)


def checked_options(options: MirrorSettings, task: str = "machine") -> MirrorSettings:
    options = MirrorSettings(**validated(vars(options), hints_of(MirrorSettings)))
    if not options.generator:
        raise InputError("Give --generator, a language model such as HuggingFaceTB/SmolLM2-360M-Instruct.")
    kinds: Any = list(dict.fromkeys(options.kinds or (["anew"] if task == "machine" else LABELS[task])))
    if unknown := [kind for kind in kinds if kind not in LABELS[task]]:
        raise InputError(
            f"The task {task!r} has no class for {quoted_list(unknown)}. It takes {quoted_list(LABELS[task])}."
        )
    extra_body = parse_extra_body(options.extra_body)
    if extra_body and not options.endpoint:
        raise InputError("--extra_body is for requests to an --endpoint. Give one, or leave it out.")
    return replace(options, kinds=kinds, generator=list(dict.fromkeys(options.generator)), extra_body=extra_body)


def _client(name: str, options: MirrorSettings) -> Client:
    if options.endpoint and not name.startswith(LOCAL):
        return EndpointClient(
            name,
            options.endpoint,
            concurrency=options.concurrency,
            timeout=options.timeout,
            extra_body=parse_extra_body(options.extra_body),
            skip_failed=options.skip_failed,
        )
    from ..generation.clients.local import LocalClient

    return LocalClient(name.removeprefix(LOCAL), options.concurrency)


def human_texts(data: Data, text_column: str | None) -> list[Example]:
    texts = read_examples(data, [text_column or "text"])
    for item in texts:
        if not is_blank(label := item.row.get("label")) and SPELLINGS.get(normalize_name(class_name(label))) == MACHINE:
            raise item.row.error(f"the label {label!r} means a machine. Give human texts only, or rename that column.")
    return texts


def human_row(item: Example, text_column: str | None) -> dict[str, Any]:
    taken = {*OWN_COLUMNS, normalize_name(text_column or "text")}
    others = {name: value for name, value in item.row.values.items() if normalize_name(name) not in taken}
    # The user's own columns of these names mean something else, and are kept beside ours.
    others |= {f"original_{name}": item.row.get(name) for name in ("label", "model", "kind") if item.row.column(name)}
    group = f"text {item.id}" if is_blank(stated := item.row.get(GROUP_COLUMN)) else class_name(stated)
    ours = {"id": str(item.id), "text": encodable(item.text), "label": 0, "model": HUMAN, GROUP_COLUMN: group}
    return ours | {"kind": HUMAN} | others


def human_rows(texts: Sequence[Example], text_column: str | None) -> list[tuple[dict[str, Any], Example]]:
    """A row for each text, or for each part of a long one, with the text that it is from."""
    rows, long = [], 0
    for item in texts:
        row = human_row(item, text_column)
        long += len(parts := split_long_text(row["text"])) > 1
        for number, text in enumerate(parts, 1):
            rows.append((row | {"id": row["id"] + f"/{number}" * (len(parts) > 1), "text": text}, item))
    if long:
        logger.info("%d texts of over %d words are cut into parts, each of which gets a row.", long, MAX_WORDS)
    if empty := [item.id for item in texts if not item.text.strip()]:
        logger.warning("%d texts are empty, and get no mirror: %s.", len(empty), quoted_list(empty, 5))
    return rows


@dataclass
class Mirrored:
    rows: list[dict[str, Any]]
    figures: dict[str, Any]


def _cost(requests: Sequence[Request]) -> dict[str, int]:
    return {
        "requests": len(requests),
        "prompt_tokens": round(sum(len(request.prompt.encode()) for request in requests) / BYTES_PER_TOKEN),
        "answer_tokens": sum(request.tokens for request in requests),
    }


def mirror_rows(
    humans: Sequence[tuple[dict[str, Any], Example]],
    options: MirrorSettings,
    task: str,
    seed: int,
    dry_run: bool = False,
) -> Mirrored:
    prompts = read_prompts(options.prompts, humans[0][1].row) if options.prompts else PROMPTS
    jobs = [(index, kind) for index, (row, _) in enumerate(humans) if row["text"].strip() for kind in options.kinds]

    def original(row: dict[str, Any], item: Example) -> Original:
        genre = options.genre or ("text" if is_blank(cell := item.row.get("genre")) else str(cell))
        return Original(row["text"], item.row, genre)

    mirrors: list[list[tuple[str, str, Mirror]]] = [[] for _ in humans]
    dropped, asked = Counter[str](), list[Request]()
    retries = 0
    clients = [_client(name, options) for name in options.generator]
    with open_cache(options.cache, "mirrors.sqlite", "--cache") as cache:
        while clients:  # a model leaves memory before the next comes
            client = clients.pop(0)
            conversations = [mirror_of(original(*humans[index]), kind, prompts, seed, dropped) for index, kind in jobs]
            outcome = run_conversations(conversations, client, cache, dry_run=dry_run, skip_failed=options.skip_failed)
            asked += outcome.requests
            retries += client.retried.total()
            dropped.update(client.retried)
            dropped.update(failure.reason for failure in outcome.failures)
            for number, (index, kind) in enumerate(jobs):
                if (made := outcome.results.get(number)) is not None:
                    mirrors[index].append((client.name, kind, made))
    count = sum(map(len, mirrors))
    if dry_run:
        return Mirrored([], {"human_texts": len(humans), "cached_mirrors": count, **_cost(asked)})
    reasons = {f"dropped: {reason}": times for reason, times in dropped.most_common()}
    if not count:
        causes = ", ".join(f"{reason} ({times})" for reason, times in dropped.most_common()) or "every text is empty"
        raise InputError(f"No mirror could be used: {causes}. Try another --generator, or your own --prompts.")
    missing = len(jobs) * len(options.generator) - count
    requests = len(asked) + retries
    figures = {"human_texts": len(humans), "mirrors": count, "given_up": missing, "requests": requests, **reasons}
    has_spans = bool({"continued", "mixed"} & set(options.kinds))
    families = zip(humans, mirrors, strict=True)
    return Mirrored([row for (human, _), own in families for row in _family(human, own, task, has_spans)], figures)


def _family(
    human: dict[str, Any], mirrors: Sequence[tuple[str, str, Mirror]], task: str, has_spans: bool
) -> Iterator[dict[str, Any]]:
    yield human | ({SPANS_COLUMN: []} if has_spans else {})
    for name, kind, made in mirrors:
        row = human | {"id": f"{human['id']}/{kind}/{name}", "text": made.text, "label": LABELS[task][kind]}
        spans = None if made.spans is None else [{"start": start, "end": end} for start, end in made.spans]
        yield row | {"model": name, "kind": kind} | ({SPANS_COLUMN: spans} if has_spans else {})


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
    """`hf-detect mirror`, with its flags as keyword arguments. Without `output`, nothing is written.

    Returns:
        The `rows`, which `train` takes as they are, and the `figures` that the command prints.
    """
    if unknown := [name for name in flags if name not in hints_of(MirrorSettings)]:
        raise InputError(describe_unknown(unknown, hints_of(MirrorSettings)))
    if task not in LABELS:
        raise InputError(f"--task must be one of {quoted_list(LABELS)}.")
    options = checked_options(MirrorSettings(**flags), task)
    with table_output(None if dry_run else output, [file, options.prompts], overwrite) as write:
        humans = human_rows(human_texts(read_as(file, encoding, sheet), text_column), text_column)
        write((made := mirror_rows(humans, options, task, seed, dry_run)).rows)
    return made
