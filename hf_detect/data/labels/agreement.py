"""How far annotators agree."""

import numpy as np


def fleiss_kappa(shares: np.ndarray, voters: np.ndarray) -> float | None:
    """From each row's share of the votes for each class; for tags, over all of them. 0 is chance, and 1 is full."""
    rows = (voters > 1) & ~np.isnan(shares[:, 0])
    if not rows.any():
        return None
    shares, voters = shares[rows], voters[rows]
    mean = shares.mean(0)
    observed, expected = ((shares * (1 - shares)).sum(-1) * voters / (voters - 1)).mean(), (mean * (1 - mean)).sum()
    return float(1 - observed / expected) if expected else None
