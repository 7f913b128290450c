"""From logits to probabilities and chosen classes: temperature, override, hierarchy and abstention."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .arrays import Array, library_of, like, top_class
from .heads import Head, label_index, logit_columns
from .texts import for_length


@dataclass
class Decision:
    """One head's answers for a batch of texts.

    Attributes:
        scores, chosen: Probabilities and a boolean mask, over `head.labels`.
        own_scores, own_chosen: The same over `head.classes`, supposing that the head applies.
        overridden: Rows where an auxiliary head changed the class.
        uncertain: Rows where `chosen` is too weak an accusation to be given as the answer.
    """

    scores: Array
    chosen: Array
    conditional_scores: Array
    conditional_chosen: Array
    overridden: Array
    uncertain: Array

    def under(self, parent: "Decision | None", index: int) -> "Decision":
        """Add the class for "does not apply": all but the parent's label at `index`. With no parent, it never holds."""
        xp = library_of(self.scores)
        share = xp.ones_like(self.scores[:, :1]) if parent is None else parent.scores[:, index, None]
        applies = share > 0 if parent is None else parent.chosen[:, index, None]
        scores = xp.concatenate([1 - share, share * self.scores], axis=-1)
        return replace(self, scores=scores, chosen=xp.concatenate([~applies, applies & self.chosen], axis=-1))


def decide(heads: Sequence[Head], logits: Array, texts: Sequence[str] | None = None) -> dict[str, Decision]:
    """Turn flat logits, one row for each text, into each head's decision. Without `texts`, none counts as short."""
    columns = logit_columns(heads)
    probabilities = {head.name: head.probabilities(logits[:, columns[head.name]]) for head in heads}
    decisions: dict[str, Decision] = {}
    for head in heads:
        scores, overridden = _override(head, heads, probabilities)
        chosen = head.choose(scores)
        decision = Decision(scores, chosen, scores, chosen, overridden, _too_weak(head, scores, chosen, texts))
        if head.parent is not None:
            decision = decision.under(decisions[head.parent.head], label_index(heads, head.parent))
        if (above := head.parent or head.detects) is not None:
            decision.uncertain = decision.uncertain | decisions[above.head].uncertain
        decisions[head.name] = decision
    return decisions


def main_logits(heads: Sequence[Head], logits: Array) -> Array:
    """The main head's final scores, as the logits of a transformers classifier."""
    return heads[0].final_logits(decide(heads, logits)[heads[0].name].scores)


def _override(head: Head, heads: Sequence[Head], probabilities: dict[str, Array]) -> tuple[Array, Array]:
    """Let the surest auxiliary head name the class, if it passes its threshold and beats `head`'s own top score."""
    scores = probabilities[head.name]
    xp = library_of(scores)
    offers = xp.zeros_like(scores)
    for other in heads:
        if other.detects and other.detects.head == head.name and (least := other.fitted.override_threshold) is not None:
            positive = probabilities[other.name][:, 1]
            offers[:, head.classes.index(other.detects.name)] = positive * (positive > least)
    offer, winner = xp.amax(offers, -1)[:, None], top_class(offers)
    wins = offer > xp.amax(scores, -1)[:, None]
    rest = scores * ~winner
    rest = rest / rest.sum(-1)[:, None].clip(xp.finfo(scores.dtype).tiny)
    result = xp.where(wins, xp.where(winner, offer, (1 - offer) * rest), scores)
    return result, wins[:, 0] & (result.argmax(-1) != scores.argmax(-1))


def _too_weak(head: Head, scores: Array, chosen: Array, texts: Sequence[str] | None) -> Array:
    if head.negative_label is None or head.fitted.accuse_below is None:
        return library_of(chosen).zeros_like(chosen[:, 0])
    negative = head.classes.index(head.negative_label)
    bounds = like(scores, head.fitted.accuse_below)
    if texts is not None and (short := head.fitted.accuse_short_below):
        bounds = like(scores, [for_length(short, text, head.fitted.accuse_below) for text in texts])
    return ~chosen[:, negative] & (scores[:, negative] >= bounds)
