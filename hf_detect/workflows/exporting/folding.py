"""A head's bias, temperature and thresholds as one scale and shift of its logits, for runtimes without `decide`."""

import numpy as np
import torch
from torch import Tensor

from ...model.heads import Head

# A threshold of 0 or 1 has no finite logit.
MAX_LOGIT = 100.0


def _logit(probability: float | list[float]) -> np.ndarray:
    return torch.tensor(probability, dtype=torch.float64).logit().clamp(-MAX_LOGIT, MAX_LOGIT).numpy()


def flag_threshold(head: Head) -> float | None:
    """Return the one threshold on `P(negative)` that an export gets: the strictest for texts of up to usual length.

    The bands after the usual one allow for the many passages of a long text, of which an export reads only one.
    """
    fitted = head.fitted
    if fitted.accuse_below is None or not head.can_flag:
        return None
    thresholds = [threshold for _, threshold in fitted.accuse_short_below or []]
    if fitted.accuse_below in thresholds:
        while thresholds[-1] != fitted.accuse_below:
            thresholds.pop()
    return min([fitted.accuse_below, *thresholds])


def threshold_logits(head: Head) -> np.ndarray:
    """Return what to subtract from each scaled logit, so that the head's thresholds lie where a stock classifier's do.

    A stock classifier answers with its top class, or with the tags whose scores are over 0.5. After this shift,
    `P(negative)` is under 0.5 exactly where it was under `flag_threshold`.
    """
    thresholds = head.fitted.thresholds or [0.5] * len(head.classes)
    shifts = _logit(thresholds) if head.is_multi_label else np.log(np.clip(thresholds, np.exp(-MAX_LOGIT), None))
    if not head.is_multi_label:
        shifts -= shifts.max()
    threshold = flag_threshold(head)
    if threshold is None:
        return shifts
    # Next to 1, a probability is rounded so coarsely that it must be a whole step lower to count as below.
    threshold = float(np.nextafter(threshold, 0))

    # A threshold that is not two-sided only takes flags away.
    if head.negative_label is None:
        for_tags = np.full(head.width, -_logit(threshold))
        return for_tags if head.fitted.is_two_sided else np.maximum(shifts, for_tags)
    negative = head.classes.index(head.negative_label)
    for_negative = float(_logit(threshold))
    if not head.fitted.is_two_sided:
        for_negative = min(for_negative, shifts[negative])
    elif not head.is_multi_label:
        shifts[:] = 0
    shifts[negative] = for_negative
    return shifts


def folding(head: Head) -> tuple[Tensor, Tensor]:
    """Return the matrix and the shift that turn a head's raw logits into an export's, which has one for each class."""
    # A head with one logit for two classes gives the first a logit of 0.
    to_classes = torch.eye(len(head.classes), dtype=torch.float64)[-head.width :]
    shift = head.scaled(torch.zeros(head.width, dtype=torch.float64)) @ to_classes
    return to_classes / head.fitted.temperature, shift - torch.from_numpy(threshold_logits(head))


def folded_logits(head: Head, head_logits: Tensor) -> Tensor:
    """Return the logits that an export gives for the main head, from the raw logits of all heads."""
    matrix, shift = folding(head)
    return head_logits[..., : head.width].double() @ matrix + shift


def folded_layer(head: Head, classifier: torch.nn.Linear) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias that turn an embedding into `folded_logits`."""
    matrix, _ = folding(head)
    weight = matrix.T @ classifier.weight[: head.width].double()
    return weight.float(), folded_logits(head, classifier.bias).float()
