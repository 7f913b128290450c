"""Comparing what we give with what a release gave."""

import pytest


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
