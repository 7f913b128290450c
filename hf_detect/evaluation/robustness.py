"""`--attacks`: what is left of a model's figures once texts are disguised."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
from torch import Tensor

from ..data.labels.gold import LabelledRows
from ..errors import InputError, quoted_list
from ..generation.attacks import ATTACKS
from ..inference.scorer import Scorer
from ..model.context import context_of, in_context
from ..model.decisions import decide
from .metrics import Outcome

ALL = "all"


def chosen_attacks(names: str | Sequence[str]) -> list[str]:
    names = [name.lower().replace("-", "_") for name in ([names] if isinstance(names, str) else names)]
    if unknown := [name for name in names if name not in (*ATTACKS, ALL)]:
        raise InputError(f"There is no attack {quoted_list(unknown)}. --attacks takes {quoted_list([*ATTACKS, ALL])}.")
    return [name for name in ATTACKS if name in names or ALL in names]


def attack_metrics(scorer: Scorer, data: LabelledRows, logits: Tensor, attacks: Sequence[str]) -> dict[str, Any]:
    """Only those who have something to hide disguise a text, so the innocent class's rows stay as they are."""
    heads = scorer.config.heads
    main, gold = heads[0], data.gold[heads[0].name]

    def outcome(values: Tensor) -> Outcome:
        return Outcome.of(main, gold, decide(heads, values, [item.text for item in data.examples])[main.name])

    plain = outcome(logits)
    is_attacked = np.ones(len(plain.rows), dtype=bool)
    if main.negative_label is not None:
        is_attacked = ~plain.gold[:, main.classes.index(main.negative_label)]
    if not len(rows := plain.rows[is_attacked]):
        raise InputError(f"Every row is {main.negative_label!r}, so there is none to disguise. Leave out --attacks.")

    def figures(found: Outcome) -> dict[str, Any]:
        changed = (found.chosen != plain.chosen).any(-1) | (found.uncertain != plain.uncertain)
        return found.ranking(main) | {
            "macro_f1": found.metrics()["macro_f1"],
            "changed_answers": float(changed[is_attacked].mean()),
        }

    by_attack = {"none": figures(plain)}
    for name in attacks:
        random, attacked = Random(0), logits.clone()
        texts = (data.examples[row].text for row in rows)
        disguised = [in_context(ATTACKS[name](text, random), context_of(text)) for text in texts]
        attacked[rows] = scorer.logits(disguised).values
        by_attack[name] = figures(outcome(attacked))
    return by_attack
