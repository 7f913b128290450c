"""Comparing what we give with what a release gave."""

import pytest

OUTSIDE_SCOPE = {"other_language", "unusual_length", "unfamiliar"}


def assert_holds(actual, frozen, tolerance=1e-6, where="value"):
    """All that was frozen is still there. Mappings may have gained keys."""
    if isinstance(frozen, dict):
        assert frozen.keys() <= actual.keys(), where
        for key, value in frozen.items():
            assert_holds(actual[key], value, tolerance, f"{where}[{key!r}]")
    elif isinstance(frozen, list):
        assert len(actual) == len(frozen), where
        for index, value in enumerate(frozen):
            assert_holds(actual[index], value, tolerance, f"{where}[{index}]")
    else:
        assert actual == (pytest.approx(frozen, abs=tolerance) if isinstance(frozen, float) else frozen), where


def assert_same_predictions(actual, frozen, tolerance):
    """The scores are the same, and so is all else of each text that is not now outside the model's scope."""
    assert len(actual) == len(frozen)
    in_scope = 0
    for index, (now, then) in enumerate(zip(actual, frozen, strict=True)):
        if OUTSIDE_SCOPE.isdisjoint(now["flags"]):
            in_scope += 1
        elif "unusual_length" in now["flags"]:  # only a newly saved model has this, and may read the text in passages
            then = {"heads": {name: {"label": None} for name in then["heads"]}}
        else:
            heads = {name: answer | {"label": None} for name, answer in then["heads"].items()}
            then = {"heads": heads}
        assert_holds(now, then, tolerance, f"prediction {index}")
    assert in_scope
