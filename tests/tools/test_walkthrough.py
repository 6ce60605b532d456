"""The walkthrough shows what the product does, and the docs name files that exist."""

import re

from tests.support.processes import ROOT, start_script


def lines_of(text):
    # The width of a vector depends on the processor.
    return [re.sub(r" vector \S+", "", line).strip() for line in text.splitlines()]


def test_the_listings_are_those_of_the_log():
    page = (ROOT / "docs/walkthrough.md").read_text()
    (source,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    log = "\n".join(
        lines_of("".join(filter(None, start_script(source, SOT_LOG_LEVEL="4").communicate())))
    )
    listings = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert listings
    for listing in listings:
        assert "\n".join(lines_of(listing)) in log


def test_the_files_that_the_docs_name_exist():
    pattern = r"`((?:graph/|opcode/|sot/_|tests/|tools/)[\w/]+(?:\.(?:cpp|h|def|py))?)`"
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    paths = {path for page in pages for path in re.findall(pattern, page.read_text())}
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []
