"""Where the time of training steps goes, by the kind of torch's operators."""

import re
from collections import Counter

KINDS = {
    "Matrix multiplication with weights": r"aten::(addmm|mm|_addmm_activation)$",
    "Attention": r"bmm|softmax|attention",
    "Optimiser and clipping": r"adam|_foreach|linalg_vector_norm|Optimizer",
    "Norms and activations": r"layer_norm|gelu",
    "Casts and copies": r"aten::(copy_|_to_copy|cat|clone|index|fill_|zero_)|embedding",
    "Elementwise arithmetic and sums": r"aten::(add|scatter_add|mul|sum|div)",
}
REST = "Python, autograd and drawing masks"


def seconds_by_kind(profiler, seconds):
    """Return how many of the profile's `seconds` each kind of operator took."""
    parts = Counter()
    for event in profiler.key_averages():
        kind = next((kind for kind, names in KINDS.items() if re.search(names, event.key)), None)
        if kind:
            parts[kind] += (event.self_device_time_total or event.self_cpu_time_total) / 1e6
    return {kind: parts[kind] for kind in KINDS} | {REST: seconds - parts.total()}
