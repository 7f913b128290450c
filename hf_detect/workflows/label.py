"""`hf-detect label`: each row with the share of each class of a policy, as language models see it."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from ..data.io.cells import unpack
from ..data.io.outputs import table_output
from ..data.io.reader import Data, Example, read_as, read_examples
from ..data.io.rows import is_blank, normalize_column
from ..data.labels.gold import count_votes
from ..data.labels.label_formats import infer_label_format
from ..data.labels.provenance import (
    HOW_TO_CLAIM,
    LABEL_COLUMN,
    MODEL_LABELLED,
    PEOPLE,
    SOURCE_COLUMN,
    UNLABELLED,
    has_source,
    is_model_labelled,
)
from ..data.labels.specs import HeadSpec
from ..data.labels.votes import spellings_of
from ..errors import InputError, quoted_list
from ..generation.cache import open_cache
from ..generation.clients.base import REFUSAL, Request
from ..generation.clients.conversations import run_conversations
from ..generation.labelling.labellers import NO_CLASS, Label, Labeller, endpoint_labeller
from ..generation.labelling.policy import Policy, Shares, read_policy
from ..generation.labelling.prompts import Prompts
from ..settings.generators import LOCAL, GeneratorSettings
from ..utils.processes import preserving_global_state
from .generators import cost_of, generator_settings

logger = logging.getLogger(__name__)

EMPTY_TEXT = "an empty text"
FAILED = "a failed request"
MAX_EXAMPLES = 200
SHARE_DECIMALS = 4


@dataclass
class Labelled:
    """The result of `label`.

    Attributes:
        rows: Each input row with its `label` and its `label_source`. It is empty after a dry run.
        figures: The counts and the agreements that the command prints.
    """

    rows: list[dict[str, object]]
    figures: dict[str, float]


@preserving_global_state()
def label(
    file: Data,
    *,
    policy: str | Path,
    output: str | Path | None = None,
    overwrite: bool = False,
    examples: Data = None,
    text_column: str | None = None,
    dry_run: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    **flags: Any,
) -> Labelled:
    """Have language models label rows by a written policy, as `hf-detect label` does.

    People's labels in the column `label` are kept. The models' answers are cached, so a call that is repeated asks
    only for what is missing.

    Args:
        file: Texts: a file, a DataFrame, a Dataset or a list of dicts.
        policy: A YAML file with the rules as `text`, and with `classes`.
        output: A .jsonl, .csv or .parquet file for the rows. Without it, nothing is written.
        overwrite: Replace `output` even if hf_detect did not write it, or if it has been changed since.
        examples: Labelled rows to show in each prompt.
        text_column: The column of the texts. By default `text`.
        dry_run: Only estimate the requests and tokens. Nothing is sent, and no rows are written or returned.
        encoding: The encoding of text files, such as `utf-8` or `cp1252`. By default it is guessed.
        sheet: The name or number of a workbook's sheet. By default the only one that holds rows.
        **flags: The command's other flags. `generator` is required, and names one or more models. The others are
            `endpoint`, `extra_body`, `skip_failed`, `concurrency`, `timeout` and `cache`.

    Returns:
        An object with `rows`, a list of dicts that `train` takes as it is, and `figures`, which the command prints.
    """
    settings = generator_settings(GeneratorSettings, flags)
    rules = read_policy(str(policy))
    if not rules.are_tags:
        logger.info("%r is the negative class, since the policy lists it first.", next(iter(rules.classes)))
    columns = [text_column or "text"]
    with table_output(None if dry_run else output, [file, policy, examples], overwrite) as write:
        texts = read_examples(read_as(file, encoding, sheet), columns)
        by_people = _peoples_labels(texts, rules)
        shown = [] if examples is None else _examples(read_as(examples, encoding, None), [*columns, "text"], rules)
        by_labeller, requests = _ask_all(texts, Prompts(rules, shown), settings, dry_run)
        if dry_run:
            return Labelled([], {"texts": len(texts), **cost_of(requests)})

        rows = [
            _output_row(example, by_people[index], {name: labels[index] for name, labels in by_labeller.items()})
            for index, example in enumerate(texts)
        ]
        figures = _counts(texts, rows, by_labeller, rules) | {"requests": len(requests)}
        if all(row[LABEL_COLUMN] is None for row in rows):
            causes = Counter(reason for labels in by_labeller.values() for reason in labels if isinstance(reason, str))
            raise InputError(f"No text got a label, because of {quoted_list(causes)}. Try another --generator.")
        write(rows)
    _list_disagreements(texts, by_labeller, by_people, rules)
    return Labelled(rows, figures | _agreements(by_labeller, by_people, rules))


def _peoples_labels(examples: Sequence[Example], policy: Policy) -> list[Shares | None]:
    """Return the shares of each row that people have labelled, with a class, tags, votes or shares."""
    rows = {}
    for index, example in enumerate(examples):
        cell = unpack(example.row.get(LABEL_COLUMN))
        if is_blank(cell):
            continue
        if not is_model_labelled(example.row):
            rows[index] = example.row
        elif not isinstance(cell, dict):
            raise example.row.error(f"this label was typed, but is said to be a model's. {HOW_TO_CLAIM}")
    labels: list[Shares | None] = [None] * len(examples)
    if not rows:
        return labels
    names = list(policy.classes)
    spec = HeadSpec(name=LABEL_COLUMN, column=LABEL_COLUMN, kind="multi" if policy.are_tags else "single")
    column, _ = infer_label_format(spec, list(rows.values()), names)
    try:
        votes = [
            column.read(row, spellings_of(names), lambda count: policy.are_tags or count == 1) for row in rows.values()
        ]
    except InputError as error:
        raise InputError(f"{error} If that column is not about this policy, rename it.") from None
    counts, voters = count_votes(names, votes)
    for index, of_row, [voter_count] in zip(rows, counts.tolist(), voters.tolist(), strict=True):
        if voter_count:
            labels[index] = {name: count / voter_count for name, count in zip(names, of_row, strict=True)}
    return labels


def _examples(data: Data, columns: Sequence[str], policy: Policy) -> list[tuple[str, list[str]]]:
    """Return the labelled texts of `--examples`, each with its classes."""
    examples = read_examples(data, columns)
    labelled = zip(examples, _peoples_labels(examples, policy), strict=True)
    shown = [(example.text, policy.chosen_in(shares)) for example, shares in labelled if shares]
    if not 0 < len(shown) <= MAX_EXAMPLES:
        raise InputError(
            f"--examples has {len(shown):,} rows with a person's `{LABEL_COLUMN}`. Give 1 to {MAX_EXAMPLES}, since "
            "every prompt holds them all."
        )
    return shown


def _labeller(name: str, settings: GeneratorSettings, prompts: Prompts) -> Labeller:
    if settings.is_at_endpoint(name):
        return endpoint_labeller(name, settings, prompts)
    from ..generation.labelling.local import local_labeller

    return local_labeller(name.removeprefix(LOCAL), prompts)


def _ask_all(
    examples: Sequence[Example], prompts: Prompts, settings: GeneratorSettings, dry_run: bool
) -> tuple[dict[str, list[Label]], list[Request]]:
    """Return each labeller's label for each row, and the requests that the cache had no answer to."""
    asked = [index for index, example in enumerate(examples) if example.text.strip()]
    labellers = {name: _labeller(name, settings, prompts) for name in settings.generator}
    by_labeller: dict[str, list[Label]] = {}
    requests = []
    with open_cache(settings.cache, "labels.sqlite", "--cache") as cache:
        for name in settings.generator:
            labeller = labellers.pop(name)  # so that a local model leaves memory before the next is loaded
            conversations = [labeller.ask(examples[index].text) for index in asked]
            outcome = run_conversations(
                conversations, labeller.client, cache, dry_run=dry_run, skip_failed=settings.skip_failed
            )
            requests += outcome.requests
            labels: list[Label] = [EMPTY_TEXT] * len(examples)
            for number, index in enumerate(asked):
                labels[index] = outcome.results.get(number, FAILED)
            shown = _shown_name(name)
            by_labeller[f"{shown} ({len(by_labeller) + 1})" if shown in by_labeller else shown] = labels
    return by_labeller, requests


def _shown_name(name: str) -> str:
    """Return a labeller's name without the path of its folder, which is no part of the data."""
    path = Path(name.removeprefix(LOCAL)).expanduser()
    return path.resolve().name if path.is_dir() else name.removeprefix(LOCAL)


def _output_row(example: Example, by_people: Shares | None, labels: Mapping[str, Label]) -> dict[str, object]:
    """Return a row with people's label, or else with the mean of the labellers that gave one."""
    answers = {name: shares for name, shares in labels.items() if not isinstance(shares, str)}
    shares = by_people
    source = PEOPLE
    if shares is None and answers:
        given = list(answers.values())
        shares = {name: round(float(np.mean([one[name] for one in given])), SHARE_DECIMALS) for name in given[0]}
        source = f"{MODEL_LABELLED} by {', '.join(answers)}"
        source += "".join(f"; from {name}: {reason}" for name, reason in labels.items() if name not in answers)
    elif shares is None:
        source = f"{UNLABELLED}: {', '.join(dict.fromkeys(map(str, labels.values())))}"
    elif not is_blank(example.row.get(SOURCE_COLUMN)) and not has_source(example.row, PEOPLE, UNLABELLED):
        source = f"{PEOPLE}: {example.row.get(SOURCE_COLUMN)}"
    elif has_source(example.row, PEOPLE):
        source = example.row.get(SOURCE_COLUMN)
    ours = (LABEL_COLUMN, SOURCE_COLUMN)
    cells = {name: cell for name, cell in example.row.values.items() if normalize_column(name) not in ours}
    return cells | {LABEL_COLUMN: shares, SOURCE_COLUMN: source}


def _counts(
    examples: Sequence[Example],
    rows: Sequence[Mapping[str, Any]],
    by_labeller: Mapping[str, Sequence[Label]],
    policy: Policy,
) -> dict[str, float]:
    """Count the rows by their source and class. List those that each labeller gave no label, by the reason."""
    labels = [row[LABEL_COLUMN] for row in rows if row[LABEL_COLUMN] is not None]
    by_people = sum(row[SOURCE_COLUMN].casefold().startswith(PEOPLE) for row in rows)
    by_class = Counter(name for shares in labels for name in policy.chosen_in(shares))
    counts: dict[str, float] = {
        "texts": len(rows),
        "model_labelled": len(labels) - by_people,
        "labelled_by_people": by_people,
        "without_label": len(rows) - len(labels),
        **{f"class {name}": by_class[name] for name in policy.classes},
    }
    for name, of_labeller in by_labeller.items():
        for reason in dict.fromkeys(answer for answer in of_labeller if isinstance(answer, str)):
            ids = [example.id for example, answer in zip(examples, of_labeller, strict=True) if answer == reason]
            counts[f"{name}: {reason}"] = len(ids)
            logger.warning("No label from %s, because of %s, for the ids %s.", name, reason, quoted_list(ids, 20))
    if any(label in (REFUSAL, NO_CLASS) for of_labeller in by_labeller.values() for label in of_labeller):
        logger.warning("Have a person read those rows: a model refuses the worst texts most.")
    return counts


def _list_disagreements(
    examples: Sequence[Example],
    by_labeller: Mapping[str, Sequence[Label]],
    by_people: Sequence[Shares | None],
    policy: Policy,
) -> None:
    """Name the rows on which each labeller differs from people. They show what the policy leaves unclear."""
    for name, labels in by_labeller.items():
        ids = [
            example.id
            for example, of_model, of_people in zip(examples, labels, by_people, strict=True)
            if of_people and isinstance(of_model, dict) and policy.chosen_in(of_model) != policy.chosen_in(of_people)
        ]
        if ids:
            logger.info("%s differs from people on %d rows, with the ids %s.", name, len(ids), quoted_list(ids, 20))


def _agreements(
    by_labeller: Mapping[str, Sequence[Label]], by_people: Sequence[Shares | None], policy: Policy
) -> dict[str, float]:
    """Return how often each two annotators choose alike, and Cohen's kappa, on the rows that both have labelled."""
    annotators = [*by_labeller.items(), (PEOPLE, by_people)]
    figures = {}
    for (first, first_labels), (second, second_labels) in combinations(annotators, 2):
        pairs = [
            (tuple(policy.chosen_in(one)), tuple(policy.chosen_in(other)))
            for one, other in zip(first_labels, second_labels, strict=True)
            if isinstance(one, dict) and isinstance(other, dict)
        ]
        if not pairs:
            continue
        agreement = sum(one == other for one, other in pairs) / len(pairs)
        first_counts, second_counts = map(Counter, zip(*pairs, strict=True))
        by_chance = sum(count * second_counts[answer] for answer, count in first_counts.items()) / len(pairs) ** 2
        figures[f"agreement of {first} with {second}"] = agreement
        if by_chance < 1:
            figures[f"kappa of {first} with {second}"] = (agreement - by_chance) / (1 - by_chance)
    return figures
