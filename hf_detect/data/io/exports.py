"""What labelling tools and crowd platforms export, recognised by its structure and turned into plain rows.

This works row by row, so prediction can stream. `labels/annotators.py` then gathers the rows of one text.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...errors import InputError, quoted_list
from .cells import unpack
from .rows import Row, Votes, is_blank

DOCCANO, LABEL_STUDIO, PRODIGY, CROWD = "doccano", "Label Studio", "Prodigy", "a crowd platform"
# What Label Studio's CSV and JSON-MIN add to a task's data and its answers.
LABEL_STUDIO_OWN = ("id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "history")
PRODIGY_ANSWERS = ("accept", "reject", "ignore")
# A task of Prodigy's has one of these beside its `answer`.
PRODIGY_FIELDS = ("accept", "label", "spans", "_view_id")
PRODIGY_SPAN_VIEWS = ("ner_manual", "spans_manual")
# Mechanical Turk's and Toloka's prefixes.
CROWD_INPUTS, CROWD_ANSWERS = ("Input.", "INPUT:"), ("Answer.", "OUTPUT:")


def header_names(columns: Sequence[str]) -> list[str]:
    """The names by which a header may show that it has one of these columns."""
    outer = (name.split(".")[0] for name in columns if "." in name)
    return [*columns, *outer, *(prefix + name for name in columns for prefix in CROWD_INPUTS)]


def plain_rows(rows: Iterable[Row], text_columns: Sequence[str]) -> Iterator[Row]:
    may_be_prodigy = True
    for row in rows:
        answer = row.values.get("answer")
        may_be_prodigy &= answer is None or answer in PRODIGY_ANSWERS
        is_prodigy = may_be_prodigy and answer is not None and not row.values.keys().isdisjoint(PRODIGY_FIELDS)
        yield _prodigy_answer(row) if is_prodigy else _plain_row(row, text_columns)


def _plain_row(row: Row, text_columns: Sequence[str]) -> Row:
    values = row.values
    if isinstance(values.get("data"), dict) and isinstance(values.get("annotations", values.get("completions")), list):
        return _label_studio_task(row, text_columns)
    if "annotation_id" in values and "annotator" in values and "lead_time" in values:
        return _label_studio_answer(row, text_columns)
    if ("Comments" in values and "label" in values and "id" in values) or "annotation_approver" in values:
        return _doccano_example(row)
    if _has_doccanos_data(row) and not row.column(*text_columns):
        return _doccano_example(replace(row, values=values | {text_columns[0]: values["data"]}))
    if "WorkerId" in values or "ASSIGNMENT:worker_id" in values:
        return _crowd_answer(row, text_columns)
    return row


def _has_doccanos_data(row: Row) -> bool:
    """Some versions call the text `data`."""
    if not isinstance(row.values.get("data"), str) or not row.values.keys() >= {"id", "label"}:
        return False
    return len(row.values) == 3 or isinstance(row.values["label"], list)


def _choices(value: Any) -> list[Any] | None:
    """The classes in one of Label Studio's results. `None` for any other kind, such as a span or a free text."""
    if not isinstance(value, dict) or "start" in value:
        return None
    if "rating" in value:
        return [value["rating"]]
    paths = value.get("choices", value.get("taxonomy"))
    if not isinstance(paths, list):
        return None
    return [" > ".join(map(str, path)) if isinstance(path, list) else path for path in paths]


def _label_studio_task(row: Row, text_columns: Sequence[str]) -> Row:
    """A model's `predictions` and unsent `drafts` are no labels."""
    task, data = row.values, row.values["data"]
    answers: list[dict[str, list[Any]]] = []
    for annotation in task["annotations"] if "annotations" in task else task["completions"]:
        if not isinstance(annotation, dict) or not isinstance(results := annotation.get("result") or [], list):
            raise row.error("this looks like a Label Studio task, but an annotation has no list of results.")
        if not annotation.get("was_cancelled") and not annotation.get("skipped"):
            answers.append(defaultdict(list))
            for result in (result for result in results if isinstance(result, dict) and "from_name" in result):
                if (chosen := _choices(result.get("value"))) is not None:
                    answers[-1][str(result["from_name"])] += chosen
    questions = tuple(dict.fromkeys(name for answer in answers for name in answer))
    plain = replace(row, values=data | task)
    # The task's own field for the text may have any name.
    texts = [value for value in data.values() if isinstance(value, str)]
    named = {} if plain.column(*text_columns) or len(texts) != 1 else {text_columns[0]: texts[0]}
    votes = {name: Votes(answer.get(name, []) for answer in answers) for name in questions}
    return replace(
        plain, values=plain.values | named | votes, export=LABEL_STUDIO, questions=questions, voters=len(answers)
    )


def _label_studio_answer(row: Row, text_columns: Sequence[str]) -> Row:
    """One row cannot tell an answer from the task's data. `labels/label_studio.py` does that for the whole file."""
    values = dict(row.values)
    for name in values.keys() - {*LABEL_STUDIO_OWN, row.column(*text_columns)}:
        results = cell if isinstance(cell := unpack(values[name]), list) else [cell]
        if results and None not in (chosen := list(map(_choices, results))):
            values[name] = [label for own in chosen for label in own or ()]
    return replace(row, values=values, export=LABEL_STUDIO, voters=int(not is_blank(values["annotation_id"])))


def _prodigy_answer(row: Row) -> Row:
    """A choice among options, or a yes or no to one label. A skipped task, or a rejected choice, has no label."""
    values, answer = row.values, row.values["answer"]
    # Where nothing was marked, the task may have no `spans` at all.
    if values.get("_view_id") in PRODIGY_SPAN_VIEWS and "spans" not in values:
        values = values | {"spans": []}
        row = replace(row, values=values)
    if isinstance(chosen := unpack(values.get("accept")), list):
        options = [option for option in unpack(values.get("options")) or () if isinstance(option, dict)]
        # An option's id is its name, unless it is only a number.
        names = {str(own.get("id")): own.get("id" if isinstance(own.get("id"), str) else "text") for own in options}
        chosen = [names.get(str(key)) or key for key in chosen]
        is_exclusive = row.get("config.choice_style") == "single"
        label: Any = None if answer != "accept" or (is_exclusive and not chosen) else chosen
        return replace(row, values=values | {"label": label}, export=PRODIGY)
    if not isinstance(asked := values.get("label"), str) or is_blank(asked):
        return row if answer == "accept" else replace(row, values=values | {"label": None}, export=PRODIGY)
    label = {"accept": asked, "reject": f"not {asked}"}.get(answer)
    own = {} if asked in row.values else {asked: label}
    return replace(row, values=values | own | {"label": label}, export=PRODIGY, questions=tuple(own))


def _doccano_example(row: Row) -> Row:
    """Before version 1.3, an example listed each annotator's labels by their numbers."""
    by_user = defaultdict(list)
    for item in own if isinstance(own := row.values.get("annotations"), list) else ():
        if isinstance(item, dict) and "start_offset" not in item:
            by_user[item.get("user")].append(item.get("label"))
    return replace(
        row, values={"label": row.values.get("labels", Votes(by_user.values()))} | row.values, export=DOCCANO
    )


def _crowd_answer(row: Row, text_columns: Sequence[str]) -> Row:
    inputs = {
        name: cell for prefix in CROWD_INPUTS for name in text_columns if (cell := row.get(prefix + name)) is not None
    }
    questions = tuple(name for name in row.values if name.startswith(CROWD_ANSWERS) and not row.column("label"))
    is_rejected = str(row.get("AssignmentStatus", "ASSIGNMENT:status")).lower() == "rejected"
    values = row.values if row.column(*text_columns) else inputs | row.values
    return replace(row, values=values, export=CROWD, questions=questions, voters=int(not is_rejected))


def rows_of_annotators(source: str, by_file: Mapping[str, Iterable[Row]]) -> Iterator[Row]:
    """Doccano zips a file for each annotator. Each has every example, with an empty label where they gave none."""
    rows = {name: list(own) for name, own in by_file.items()}
    every = [row for own in rows.values() for row in own]
    if sum(map(bool, rows.values())) == 1:  # an annotator who has confirmed no example gets an empty file
        yield from every
        return
    keys = {str([row.get("id"), row.get("text", "data")]) for row in every}
    is_doccano = all(row.export == DOCCANO or row.values.keys() >= {"id", "label"} for row in every)
    is_marked = all("Comments" in row.values or _has_doccanos_data(row) for row in every)
    if not every or not is_doccano or not (len(keys) < 0.75 * len(every) or is_marked):
        names = (name.removeprefix(f"{source}/") for name in rows)
        raise InputError(
            f"{source} holds {len(rows)} files ({quoted_list(names)}). Unpack it, and give the one to read."
        )
    for name, own in rows.items():
        for row in own:
            voters = int(not is_blank(label := unpack(row.values["label"])) and label != [])
            place = f"{name.removeprefix(f'{source}/')}, {row.place}"
            yield Row(source, place, row.values | {"annotator": name}, export=DOCCANO, voters=voters)
