"""From logits to probabilities and chosen classes: temperature, override, threshold, hierarchy and abstention."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .arrays import Array, library_of, like, top_class
from .excerpts import incomplete_by
from .heads import Head, label_index, logit_columns
from .texts import for_length


@dataclass
class Decision:
    """One head's answers for a batch of texts. Each array has a row for each text.

    Attributes:
        scores: The probability of each of `head.labels`.
        chosen: A boolean mask of the predicted ones among `head.labels`.
        conditional_scores: The probability of each of `head.classes`, given that the head applies.
        conditional_chosen: A boolean mask of the predicted ones among `head.classes`, given that the head applies.
        overridden: True where an auxiliary head changed the class.
        uncertain: True where the head gives no verdict. `chosen` then still holds its best guess.
    """

    scores: Array
    chosen: Array
    conditional_scores: Array
    conditional_chosen: Array
    overridden: Array
    uncertain: Array

    def under(self, parent: "Decision | None", index: int) -> "Decision":
        """Return this decision with a first column for "does not apply".

        The head applies where the parent answers with its label at `index`. Without a parent, it always applies.
        """
        xp = library_of(self.scores)
        if parent is None:
            parent_score = xp.ones_like(self.scores[:, :1])
            applies = xp.ones_like(self.chosen[:, :1])
        else:
            parent_score = parent.scores[:, index, None]
            applies = parent.chosen[:, index, None]
        scores = xp.concatenate([1 - parent_score, parent_score * self.scores], axis=-1)
        chosen = xp.concatenate([~applies, applies & self.chosen], axis=-1)
        return replace(self, scores=scores, chosen=chosen)


def decide(
    heads: Sequence[Head], logits: Array, texts: Sequence[str] | None = None, out_of_scope: Array | None = None
) -> dict[str, Decision]:
    """Return each head's decision, by its name.

    Args:
        logits: A row for each text, with the logits of all heads side by side.
        texts: The texts, whose lengths choose among the thresholds. Without them, all get the main threshold. An
            incomplete `Excerpt` is never cleared.
        out_of_scope: A mask of the texts on which every head abstains.
    """
    columns = logit_columns(heads)
    probabilities = {head.name: head.probabilities(logits[:, columns[head.name]]) for head in heads}
    decisions: dict[str, Decision] = {}
    for head in heads:
        scores, overridden = _override(head, heads, probabilities)
        chosen, uncertain = _apply_threshold(head, scores, texts)
        if out_of_scope is not None:
            uncertain = uncertain | out_of_scope
        if head is heads[0] and head.can_flag and texts is not None:
            is_incomplete = like(scores, [bool(incomplete_by(text)) for text in texts]) > 0
            uncertain = uncertain | (is_incomplete & ~head.is_positive(chosen))
        decision = Decision(scores, chosen, scores, chosen, overridden, uncertain)
        if head.parent is not None:
            decision = decision.under(decisions[head.parent.head], label_index(heads, head.parent))
        depends_on = head.parent or head.detects
        if depends_on is not None:
            decision.uncertain = decision.uncertain | decisions[depends_on.head].uncertain
        decisions[head.name] = decision
    return decisions


def main_logits(heads: Sequence[Head], logits: Array) -> Array:
    """Return the main head's final scores as the logits of a transformers classifier."""
    main = heads[0]
    return main.final_logits(decide(heads, logits)[main.name].scores)


def _override(head: Head, heads: Sequence[Head], probabilities: dict[str, Array]) -> tuple[Array, Array]:
    """Return `head`'s scores after its auxiliary heads' override, and a mask of the rows whose top class changed.

    The most confident auxiliary head wins if it passes its threshold and beats `head`'s top score. Its class then gets
    its probability, and the other classes are rescaled to fill the rest.
    """
    scores = probabilities[head.name]
    xp = library_of(scores)
    candidates = xp.zeros_like(scores)
    for auxiliary in heads:
        threshold = auxiliary.fitted.override_threshold
        if auxiliary.detects and auxiliary.detects.head == head.name and threshold is not None:
            positive = probabilities[auxiliary.name][:, 1]
            candidates[:, head.classes.index(auxiliary.detects.name)] = xp.where(positive <= threshold, 0, positive)
    best_score = xp.amax(candidates, -1)[:, None]
    is_best = top_class(candidates)
    wins = best_score > xp.amax(scores, -1)[:, None]
    rest = xp.where(is_best, 0, scores)
    rest = rest / rest.sum(-1)[:, None].clip(xp.finfo(scores.dtype).tiny)
    result = xp.where(wins, xp.where(is_best, best_score, (1 - best_score) * rest), scores)
    return result, wins[:, 0] & (result.argmax(-1) != scores.argmax(-1))


def _apply_threshold(head: Head, scores: Array, texts: Sequence[str] | None) -> tuple[Array, Array]:
    """Return a mask of the classes that the head chooses under its threshold, and of the rows where it abstains."""
    xp = library_of(scores)
    fitted = head.fitted
    chosen = head.choose(scores)
    if fitted.accuse_below is None or not head.can_flag:
        return chosen, xp.zeros_like(chosen[:, 0])

    def by_length(bands: list[list[float]] | None, otherwise: float) -> Array:
        if texts is None or not bands:
            return like(scores, otherwise)
        return like(scores, [for_length(bands, text, otherwise) for text in texts])

    negative_score = head.negative_score(scores)
    is_below = negative_score < by_length(fitted.accuse_short_below, fitted.accuse_below)
    leans_positive = head.is_positive(chosen)
    # A text that misses only the stricter threshold for its length is suspect too, whatever its top class.
    is_suspect = leans_positive | (negative_score < fitted.accuse_below) if fitted.is_two_sided else leans_positive
    is_cleared = is_suspect & ~is_below & (negative_score > by_length(fitted.clear_above, 1))
    negative_class = like(scores, [name == head.negative_label for name in head.classes]) > 0
    chosen = xp.where(is_cleared[:, None], negative_class, chosen)
    if fitted.is_two_sided:
        strongest_positive = top_class(xp.where(negative_class, -1, scores))
        chosen = xp.where((is_below & ~leans_positive)[:, None], strongest_positive, chosen)
    return chosen, is_suspect & ~is_below & ~is_cleared
