"""The page in a real browser, and the graph in real Graphviz."""

import itertools
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from mpiqueues import codec
from mpiqueues.diagnosis import report_on
from mpiqueues.model import Diagnosis, Snapshot, Wait
from mpiqueues.views import html, waitgraph

import jobs

HOSTILE = '</pre></script><img src=x onerror="window.hacked=1">"\\N];\x1b'


@pytest.fixture(scope="module")
def snapshot():
    text = (jobs.ROOT / "tests" / "recordings" / "wrong-tag.json").read_text()
    return report_on(codec.loads(text.replace('"MPI_COMM_WORLD"', codec.dumps(HOSTILE)), "fixture"))


def test_the_page(snapshot, tmp_path):
    (tmp_path / "page.html").write_text(html.page(snapshot))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "page.html").as_uri())
        assert page.inner_text("h1") == "Deadlock: ranks 0-1 can never continue."
        assert (page.locator("svg g.stuck").count(), page.locator("svg path.cycle").count()) == (2, 2)
        assert page.locator("img").count() == 0 and HOSTILE[:-1] in page.inner_text("header")
        page.fill("#search", "unexpected 0 1")
        assert page.inner_text("#found") == "1 of 2 ranks"
        assert page.locator("details:visible summary").inner_text().startswith("Rank 1 ")
        assert "eager" in page.inner_text(".hit")
        assert (len(requests), errors) == (1, [])


@pytest.mark.parametrize("count", range(2, 13))
def test_no_box_hides_the_end_of_an_arrow(count):
    waits = tuple(Wait(((rank, rank, 1),), ((0, count - 1, 1),), "waits") for rank in range(count))
    page = html.page(Snapshot(diagnosis=Diagnosis("waiting", waits=waits)))
    corners = [tuple(map(int, found)) for found in re.findall(r'<rect x="(\d+)" y="(\d+)"', page)]
    ends = [tuple(map(int, found)) for found in re.findall(r'(\d+),(\d+)" marker-end', page)]
    assert (len(corners), len(ends)) == (count, count * (count - 1))
    for (left, top), (x, y) in itertools.product(corners, ends):
        assert not (0 <= x - left <= html.BOX_WIDTH and 0 <= y - top <= html.BOX_HEIGHT)


def test_the_graph(snapshot):
    result = jobs.run("dot", "-Tplain", input=waitgraph.dot(snapshot))
    assert (result.returncode, result.stderr) == (0, "")
    lines = [line.split() for line in result.stdout.splitlines()]
    assert sum(line[0] == "node" for line in lines) == 2
    assert [(line[1], line[2], line[-1]) for line in lines if line[0] == "edge"] == [
        ("n0", "n1", "#c62828"),
        ("n1", "n0", "#c62828"),
    ]
