"""From each sentence's logit to the probability that a machine wrote it, given the rest of the text.

This is a hidden Markov model whose state is the author. The author seldom changes between sentences, and a text's genre
shifts all of its logits alike, so a sentence is also compared with the others. Either author may come first.
"""

import numpy as np

from ..model.arrays import softmax

# The mean logits of a human's and of a machine's sentences, before the text's shift.
CENTRES = np.array([-1.2, 1.2])
# The shifts that are averaged over. Their prior is a standard normal.
SHIFTS = np.linspace(-2.5, 2.5, 11)
CHANGE_OF_AUTHOR = 0.1
TRANSITIONS = np.where(np.eye(2), 1 - CHANGE_OF_AUTHOR, CHANGE_OF_AUTHOR)
# A logit's variance is `SENTENCE_VARIANCE + TOKEN_VARIANCE / tokens in the sentence`.
SENTENCE_VARIANCE = 1.1
TOKEN_VARIANCE = 23.0
# With this floor, no single sentence can rule out a shift.
MIN_LIKELIHOOD = 1e-4


def _forward_algorithm(likelihoods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run the forward algorithm under each shift, on likelihoods of shape `(sentences, shifts, authors)`.

    Returns:
        The odds of each sentence's authors given the sentences before it, in the same shape; and for each shift, the
        log-likelihood of the text.
    """
    beliefs = np.ones((len(likelihoods) + 1, *likelihoods.shape[1:]))
    log_likelihood = np.zeros(len(SHIFTS))
    for sentence, likelihood in enumerate(likelihoods):
        joint = beliefs[sentence] * likelihood
        total = joint.sum(-1)
        beliefs[sentence + 1] = joint @ TRANSITIONS / total[:, None]
        log_likelihood += np.log(total)
    return beliefs[:-1], log_likelihood


def probabilities_in_context(logits: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Return the probability that a machine wrote each sentence of a text.

    Args:
        logits: Each sentence's mean token logit.
        tokens: Each sentence's number of tokens.
    """
    variances = SENTENCE_VARIANCE + TOKEN_VARIANCE / tokens.clip(1)
    misfit = (logits[:, None, None] - SHIFTS[:, None] - CENTRES) ** 2 / (2 * variances[:, None, None])
    likelihoods = np.exp(misfit.min((1, 2), keepdims=True) - misfit) + MIN_LIKELIHOOD

    given_earlier, log_likelihood = _forward_algorithm(likelihoods)
    # The transitions are symmetric, so the backward pass is the forward pass over the reversed text.
    given_later, _ = _forward_algorithm(likelihoods[::-1])
    joint = given_earlier * likelihoods * given_later[::-1]
    machine_by_shift = joint[..., 1] / joint.sum(-1)
    shift_posterior = softmax(log_likelihood - SHIFTS**2 / 2)
    return (machine_by_shift @ shift_posterior).clip(0, 1)
