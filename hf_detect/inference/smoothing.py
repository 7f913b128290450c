"""From each sentence's own logit to its probability, given the rest of the text.

A hidden Markov model. Authors keep the pen for a while, and a text's genre shifts all of its logits alike, so a
sentence is also judged against the others. Neither author is expected to come first.
"""

import numpy as np

from ..model.arrays import softmax

# The logits of a human's and a machine's sentences lie about here, before the text's shift.
CENTRES = np.array([-1.2, 1.2])
# The shifts that are weighed, whose prior is a standard normal.
SHIFTS = np.linspace(-2.5, 2.5, 11)
CHANGE_OF_AUTHOR = 0.1
# A logit's variance is the first, and the second over its sentence's tokens.
SENTENCE_VARIANCE, TOKEN_VARIANCE = 1.1, 23.0
# No one sentence can rule a shift out.
MIN_LIKELIHOOD = 1e-4


def probabilities_in_context(logits: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    variances = SENTENCE_VARIANCE + TOKEN_VARIANCE / tokens.clip(1)
    misfit = (logits[:, None, None] - SHIFTS[:, None] - CENTRES) ** 2 / (2 * variances[:, None, None])
    likelihoods = np.exp(misfit.min((1, 2), keepdims=True) - misfit) + MIN_LIKELIHOOD
    transitions = np.where(np.eye(2), 1 - CHANGE_OF_AUTHOR, CHANGE_OF_AUTHOR)

    def given_those_before(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Under each shift: the odds of each sentence's authors, and the log-likelihood of the text."""
        beliefs, evidence = np.ones((len(own) + 1, *own.shape[1:])), np.zeros(len(SHIFTS))
        for at, likelihood in enumerate(own):
            total = (joint := beliefs[at] * likelihood).sum(-1)
            beliefs[at + 1], evidence = joint @ transitions / total[:, None], evidence + np.log(total)
        return beliefs[:-1], evidence

    before, evidence = given_those_before(likelihoods)
    joint = before * likelihoods * given_those_before(likelihoods[::-1])[0][::-1]
    return ((joint[..., 1] / joint.sum(-1)) @ softmax(evidence - SHIFTS**2 / 2)).clip(0, 1)
