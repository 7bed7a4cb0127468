"""The manual says what the product does."""

import re

import pytest

import jobs
import reference
import tutorials

DOCS = jobs.ROOT / "docs"


# test_top.py follows the slow job's, on an idle machine.
@pytest.mark.parametrize("name", sorted({page.name for page in DOCS.glob("tutorials/*.md")} - {"slow-job.md"}))
def test_a_tutorial_prints_what_it_shows(name, tmp_path):
    tutorials.follow(name, tmp_path)


@pytest.mark.parametrize(
    ("printed", "is_same"),
    [
        ("rank 2 on vm at a.c:10, 61%\nmore\n", True),
        ("rank 3 on vm at a.c:10, 61%\n", False),
        ("rank 2 on vm at a.c:11, 61%\n", False),
        ("warning\nrank 2 on vm at a.c:10, 61%\n", False),
    ],
)
def test_only_hosts_and_figures_may_differ_from_a_tutorial(printed, is_same):
    assert tutorials.matches(["rank 2 on node07 at a.c:10, 74%", "..."], printed) == is_same


def test_the_reference_is_that_of_todays_commands_and_model():
    stale = [name for name, text in reference.pages().items() if (DOCS / name).read_text() != text]
    assert not stale, "run `python tests/reference.py`"


def test_every_field_of_the_json_is_described():
    assert not re.findall(r".*\|  \|$", (DOCS / "reference" / "json.md").read_text(), re.MULTILINE)


def test_the_pages_for_users_stay_short():
    pages = [jobs.ROOT / "README.md", *DOCS.glob("*.md"), *DOCS.glob("tutorials/*.md"), *DOCS.glob("how-to/*.md")]
    assert sum(len(page.read_text().split()) for page in pages if page.name != "architecture.md") < 9000
