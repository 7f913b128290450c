"""For scripts that train tiny models in a process of their own, where no fixture reaches."""

import gc

from sklearn.manifold import TSNE


def skip_slow_steps():
    """Most of a tiny run would be spent on t-SNE and on collecting garbage."""
    TSNE.fit_transform = lambda _tsne, points: points[:, :2]
    gc.collect = lambda: 0
