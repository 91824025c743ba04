"""The manual's examples give the outputs that it shows."""

import doctest
import re
from pathlib import Path

import pytest

from tests.backends import strict

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [page for page in sorted(DOCS.glob("*.md")) if "```pycon" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_a_page(page):
    session = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text(), re.DOTALL))
    test = doctest.DocTestParser().get_doctest(session, {}, page.name, str(page), 0)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert results.attempted and not results.failed


def test_the_backend_in_the_manual_is_the_one_that_is_tested():
    _, code = Path(strict.__file__).read_text().split("\n\n", 1)
    assert code in (DOCS / "backends.md").read_text()
