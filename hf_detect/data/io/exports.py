"""Recognising the exports of labelling tools and crowd platforms by their structure, and making plain rows of them.

This works row by row, so prediction can stream. `labels/annotators.py` then gathers the rows of one text.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...errors import InputError, quoted_list
from .cells import unpack
from .rows import Row, Votes, is_blank

# The values of `Row.export`.
DOCCANO = "doccano"
LABEL_STUDIO = "Label Studio"
PRODIGY = "Prodigy"
CROWD = "a crowd platform"

# What Label Studio's CSV and JSON-MIN add to a task's data and its answers.
LABEL_STUDIO_METADATA = (
    "id",
    "annotator",
    "annotation_id",
    "created_at",
    "updated_at",
    "lead_time",
    "agreement",
    "history",
)
PRODIGY_ANSWERS = ("accept", "reject", "ignore")
# A task of Prodigy's has one of these beside its `answer`.
PRODIGY_FIELDS = ("accept", "label", "spans", "_view_id")
PRODIGY_SPAN_VIEWS = ("ner_manual", "spans_manual")
# Mechanical Turk's and Toloka's prefixes.
CROWD_INPUTS = ("Input.", "INPUT:")
CROWD_ANSWERS = ("Answer.", "OUTPUT:")


def header_names(columns: Sequence[str]) -> list[str]:
    """Return the names that a header may have for these columns: also an outer field's, or a crowd platform's."""
    outer = [name.split(".")[0] for name in columns if "." in name]
    prefixed = [prefix + name for name in columns for prefix in CROWD_INPUTS]
    return [*columns, *outer, *prefixed]


def plain_rows(rows: Iterable[Row], text_columns: Sequence[str]) -> Iterator[Row]:
    """Yield the rows, with the text and labels of a known export moved into plain columns. Other rows are unchanged."""
    may_be_prodigy = True
    for row in rows:
        answer = row.values.get("answer")
        if answer is not None and answer not in PRODIGY_ANSWERS:
            may_be_prodigy = False
        is_prodigy = may_be_prodigy and answer is not None and not row.values.keys().isdisjoint(PRODIGY_FIELDS)
        yield _prodigy_answer(row) if is_prodigy else _plain_row(row, text_columns)


def _plain_row(row: Row, text_columns: Sequence[str]) -> Row:
    """Convert a row of Label Studio, doccano or a crowd platform, and return any other as it is."""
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
    """Return whether the row is from a version of doccano that calls the text `data`."""
    if not isinstance(row.values.get("data"), str) or not row.values.keys() >= {"id", "label"}:
        return False
    return len(row.values) == 3 or isinstance(row.values["label"], list)


def _choices(value: object) -> list[object] | None:
    """Return the classes in a Label Studio result, or `None` for another kind of result, such as a span or a text."""
    if not isinstance(value, dict) or "start" in value:
        return None
    if "rating" in value:
        return [value["rating"]]
    paths = value.get("choices", value.get("taxonomy"))
    if not isinstance(paths, list):
        return None
    return [" > ".join(map(str, path)) if isinstance(path, list) else path for path in paths]


def _label_studio_annotations(row: Row) -> list[dict[str, list[object]]]:
    """Return, for each annotation of a task that was not skipped, the chosen classes by question."""
    annotations = row.values["annotations"] if "annotations" in row.values else row.values["completions"]
    answers: list[dict[str, list[object]]] = []
    for annotation in annotations:
        if not isinstance(annotation, dict) or not isinstance(annotation.get("result") or [], list):
            raise row.error("this looks like a Label Studio task, but an annotation has no list of results.")
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        answer: dict[str, list[object]] = defaultdict(list)
        for result in annotation.get("result") or []:
            if not isinstance(result, dict) or "from_name" not in result:
                continue
            chosen = _choices(result.get("value"))
            if chosen is not None:
                answer[str(result["from_name"])] += chosen
        answers.append(answer)
    return answers


def _label_studio_task(row: Row, text_columns: Sequence[str]) -> Row:
    """Convert a task of Label Studio's JSON into a row with a column of `Votes` for each question.

    A model's `predictions` and unsent `drafts` are not labels.
    """
    answers = _label_studio_annotations(row)
    questions = tuple(dict.fromkeys(name for answer in answers for name in answer))
    data = row.values["data"]
    values = data | row.values
    # The task's field for the text may have any name.
    strings = [value for value in data.values() if isinstance(value, str)]
    if not replace(row, values=values).column(*text_columns) and len(strings) == 1:
        values[text_columns[0]] = strings[0]
    for name in questions:
        values[name] = Votes(answer.get(name, []) for answer in answers)
    return replace(row, values=values, export=LABEL_STUDIO, questions=questions, voters=len(answers))


def _label_studio_answer(row: Row, text_columns: Sequence[str]) -> Row:
    """Convert a row of Label Studio's CSV or JSON-MIN, which holds one annotation, so that choices are lists.

    One row cannot tell an answer from the task's data. `labels/label_studio.py` does that from all rows of the file.
    """
    values = dict(row.values)
    for name in values.keys() - {*LABEL_STUDIO_METADATA, row.column(*text_columns)}:
        cell = unpack(values[name])
        results = cell if isinstance(cell, list) else [cell]
        choices = [_choices(result) for result in results]
        if choices and None not in choices:
            values[name] = [label for chosen in choices for label in chosen or ()]
    voters = 0 if is_blank(values["annotation_id"]) else 1
    return replace(row, values=values, export=LABEL_STUDIO, voters=voters)


def _prodigy_answer(row: Row) -> Row:
    """Convert a Prodigy task: a choice among options, or a yes or no to one label. A skipped task has no label."""
    # Where nothing was marked, the task may have no `spans` at all.
    if row.values.get("_view_id") in PRODIGY_SPAN_VIEWS and "spans" not in row.values:
        row = replace(row, values=row.values | {"spans": []})
    accepted = unpack(row.values.get("accept"))
    if isinstance(accepted, list):
        return _prodigy_choice(row, accepted)
    asked = row.values.get("label")
    if isinstance(asked, str) and not is_blank(asked):
        return _prodigy_yes_or_no(row, asked)
    if row.values["answer"] == "accept":
        return row
    return replace(row, values=row.values | {"label": None}, export=PRODIGY)


def _prodigy_choice(row: Row, accepted_ids: Sequence[object]) -> Row:
    """Give the row the names of the accepted options as its `label`. A choice that was rejected has no label."""
    names = {}
    for option in unpack(row.values.get("options")) or ():
        if isinstance(option, dict):
            option_id = option.get("id")
            # An option's id is its name, unless it is only a number.
            names[str(option_id)] = option_id if isinstance(option_id, str) else option.get("text")
    chosen = [names.get(str(option_id)) or option_id for option_id in accepted_ids]
    is_exclusive = row.get("config.choice_style") == "single"
    is_unlabelled = row.values["answer"] != "accept" or (is_exclusive and not chosen)
    return replace(row, values=row.values | {"label": None if is_unlabelled else chosen}, export=PRODIGY)


def _prodigy_yes_or_no(row: Row, asked: str) -> Row:
    """Give the row `asked` or `not asked` as its `label`, and in a column named `asked` unless it has one already."""
    label = {"accept": asked, "reject": f"not {asked}"}.get(row.values["answer"])
    question = {} if asked in row.values else {asked: label}
    return replace(row, values=row.values | question | {"label": label}, export=PRODIGY, questions=tuple(question))


def _doccano_example(row: Row) -> Row:
    """Give a doccano example a `label` if it has none: its `labels`, or else the votes in its `annotations`.

    The latter is how doccano listed each annotator's labels, by their numbers, before its version 1.3.
    """
    labels_by_user = defaultdict(list)
    annotations = row.values.get("annotations")
    if isinstance(annotations, list):
        for annotation in annotations:
            if isinstance(annotation, dict) and "start_offset" not in annotation:
                labels_by_user[annotation.get("user")].append(annotation.get("label"))
    label = row.values.get("labels", Votes(labels_by_user.values()))
    return replace(row, values={"label": label} | row.values, export=DOCCANO)


def _crowd_answer(row: Row, text_columns: Sequence[str]) -> Row:
    """Convert one worker's assignment on Mechanical Turk or Toloka. A rejected assignment is no vote."""
    inputs = {}
    for prefix in CROWD_INPUTS:
        for name in text_columns:
            cell = row.get(prefix + name)
            if cell is not None:
                inputs[name] = cell
    questions = tuple(name for name in row.values if name.startswith(CROWD_ANSWERS) and not row.column("label"))
    is_rejected = str(row.get("AssignmentStatus", "ASSIGNMENT:status")).lower() == "rejected"
    values = row.values if row.column(*text_columns) else inputs | row.values
    return replace(row, values=values, export=CROWD, questions=questions, voters=0 if is_rejected else 1)


def _are_doccano_annotators(rows: Sequence[Row]) -> bool:
    """Return whether the rows of several files are doccano's: they have its columns, or many share an id and a text."""
    distinct = {str([row.get("id"), row.get("text", "data")]) for row in rows}
    if not rows or not all(row.export == DOCCANO or row.values.keys() >= {"id", "label"} for row in rows):
        return False
    return len(distinct) < 0.75 * len(rows) or all("Comments" in row.values or _has_doccanos_data(row) for row in rows)


def rows_of_annotators(source: str, by_file: Mapping[str, Iterable[Row]]) -> Iterator[Row]:
    """Yield the rows of an archive in which doccano put a file for each annotator, with that file as `annotator`.

    Each file has every example, with an empty label where the annotator gave none.

    Raises:
        InputError: If several files have rows, and are not such an export.
    """
    rows_by_file = {name: list(rows) for name, rows in by_file.items()}
    all_rows = [row for rows in rows_by_file.values() for row in rows]
    # An annotator who has confirmed no example gets an empty file.
    filled_files = [name for name, rows in rows_by_file.items() if rows]
    if len(filled_files) == 1:
        yield from all_rows
        return
    members = {name: name.removeprefix(f"{source}/") for name in rows_by_file}
    if not _are_doccano_annotators(all_rows):
        listed = quoted_list(members.values())
        raise InputError(f"{source} holds {len(members)} files ({listed}). Unpack it, and give the one to read.")
    for name, rows in rows_by_file.items():
        for row in rows:
            label = unpack(row.values["label"])
            voters = 0 if is_blank(label) or label == [] else 1
            place = f"{members[name]}, {row.place}"
            yield Row(source, place, row.values | {"annotator": name}, export=DOCCANO, voters=voters)
