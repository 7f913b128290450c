"""`--attacks`: the main head's metrics once the texts are altered to evade detection."""

from collections.abc import Sequence
from random import Random

import numpy as np

from ..data.labels.gold import LabelledRows
from ..errors import InputError, quoted_list
from ..generation.attacks import ATTACKS
from ..inference.scorer import Logits, Scorer
from ..model.answers import NO_TAG
from ..model.context import context_of, in_context
from .metrics import Outcome
from .metrics_json import AttackMetrics

ALL = "all"


def chosen_attacks(names: str | Sequence[str]) -> list[str]:
    """Return the attacks that `--attacks` names, in the order of `ATTACKS`. An unknown one raises an `InputError`."""
    if isinstance(names, str):
        names = [names]
    names = [name.lower().replace("-", "_") for name in names]
    unknown = [name for name in names if name not in (*ATTACKS, ALL)]
    if unknown:
        raise InputError(f"There is no attack {quoted_list(unknown)}. --attacks takes {quoted_list([*ATTACKS, ALL])}.")
    return [name for name in ATTACKS if name in names or ALL in names]


def attack_metrics(
    scorer: Scorer, data: LabelledRows, logits: Logits, attacks: Sequence[str]
) -> dict[str, AttackMetrics]:
    """Return the main head's metrics under each attack, and under `"none"` for the original texts' `logits`.

    The rows of the negative class, or without a tag, are not attacked, since their writers have nothing to hide.
    """
    heads = scorer.config.heads
    main = heads[0]
    texts = [example.text for example in data.examples]

    def outcome_of(outputs: Logits) -> Outcome:
        return Outcome.of(main, data.gold[main.name], outputs.decide(heads)[main.name])

    original = outcome_of(logits)
    is_attacked = main.is_positive(original.gold) if main.can_flag else np.ones(len(original.rows), dtype=bool)
    attacked_rows = original.rows[is_attacked]
    if not len(attacked_rows):
        negative = main.negative_label or NO_TAG
        raise InputError(f"Every row is {negative!r}, so there is none to attack. Leave out --attacks.")
    was_flagged = is_attacked & original.is_flagged(main) & main.can_flag

    def metrics_of(outcome: Outcome) -> AttackMetrics:
        has_other_class = (outcome.chosen != original.chosen).any(-1) & ~outcome.uncertain
        has_changed = has_other_class | (outcome.uncertain != original.uncertain)
        metrics: AttackMetrics = {
            **outcome.ranking(main),
            "macro_f1": outcome.metrics()["macro_f1"],
            "changed_answers": float(has_changed[is_attacked].mean()),
        }
        if was_flagged.any():
            of_flagged = outcome.where(was_flagged)
            is_flagged = of_flagged.is_flagged(main)
            metrics["still_flagged"] = float(is_flagged.mean())
            metrics["cleared"] = float((~is_flagged & ~of_flagged.uncertain).mean())
            metrics["no_verdict"] = float(of_flagged.uncertain.mean())
        return metrics

    by_attack = {"none": metrics_of(original)}
    for name in attacks:
        random = Random(0)
        attacked_texts = [
            in_context(ATTACKS[name](texts[row], random), context_of(texts[row])) for row in attacked_rows
        ]
        attacked_logits = logits.with_rows(attacked_rows, scorer.logits(attacked_texts))
        by_attack[name] = metrics_of(outcome_of(attacked_logits))
    return by_attack
