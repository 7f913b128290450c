"""The manual's generated pages are what the code gives today."""

import runpy

import pytest

from tests.support.commands import ROOT

PAGES = runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"]


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_up_to_date(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name](), "Run `make docs`."
