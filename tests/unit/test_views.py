"""The page in a real browser, and the graph in real Graphviz."""

import itertools
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from mpiqueues import codec
from mpiqueues.diagnosis import report_on, with_reasons
from mpiqueues.model import (
    Call,
    Change,
    Collective,
    Communicator,
    Diagnosis,
    Frame,
    Operation,
    Process,
    Scope,
    Snapshot,
    Thread,
    Variable,
    Wait,
)
from mpiqueues.report.style import PLAIN
from mpiqueues.report.views import html, report, waitgraph

import jobs

EXAMPLE = jobs.ROOT / "examples" / "empty_rank.c"
HOSTILE = '</pre></script><img src=x onerror="window.hacked=1">"\\N];\x1b'


@pytest.fixture(scope="module")
def snapshot():
    text = (jobs.ROOT / "tests" / "recordings" / "wrong-tag.json").read_text()
    return report_on(codec.loads(text.replace('"MPI_COMM_WORLD"', codec.dumps(HOSTILE)), "fixture"))


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def rank_of_example(rank, size, culprit):
    """As the tracker sees examples/empty_rank.c, with 64 ranks on each node."""

    def site(text):
        return Frame("solve", str(EXAMPLE), jobs.line_of(EXAMPLE, text))

    function = "MPI_Barrier" if rank == culprit else "MPI_Allreduce"
    here = site(function)
    history = (
        Collective("MPI_Bcast", 1, site=site("MPI_Bcast")),
        Collective(function, 2, active=True, waited_on=True, site=here),
    )
    world = Communicator("MPI_COMM_WORLD", rank, size, (), (), (), id=0, group=((0, size - 1, 1),))
    world = codec.replace(world, collective_count=2, collectives=history)
    call = Call(function, here.file, here.line, here.function)
    return Process(
        rank, rank + 1, f"node{rank // 64}", "tracker", call, (world,), world_size=size, thread_level="single",
        tracked=True, change=Change(1, progressed=False, ran=True), threads=(Thread(1, (here,), call),),
    )  # fmt: skip


@pytest.fixture(scope="module")
def large():
    def scopes(process):
        is_odd = process.world_rank == 700
        variables = Variable("rows", "0" if is_odd else "4", 7), Variable(HOSTILE, HOSTILE if is_odd else "1", 7)
        return [Scope(process.threads[0].frames[0], variables)]

    report = report_on(Snapshot(processes=tuple(rank_of_example(rank, 1000, 700) for rank in range(1000))))
    return with_reasons(report, lambda processes, questions: {each.world_rank: scopes(each) for each in processes})


def test_the_story_of_a_thousand_ranks(browser, large, tmp_path):
    (tmp_path / "page.html").write_text(html.page(large))
    page = browser.new_page(viewport={"width": 1100, "height": 900})
    page.goto((tmp_path / "page.html").as_uri())
    assert ": rank 700 skipped the MPI_Allreduce" in page.inner_text("h1")
    assert "rows is 0 on rank 700, and 4 on 12 others that were read" in page.inner_text("header")
    assert page.inner_text(".source .odd").split() == ["12", "MPI_Barrier(MPI_COMM_WORLD);", "rank", "700"]
    assert page.locator(".variables .odd code").first.inner_text() == "0" and page.locator("img").count() == 0
    assert page.locator(".parted td").all_inner_texts() == [
        "MPI_Barrier at empty_rank.c:12",
        "MPI_Allreduce at empty_rank.c:11",
    ]
    assert page.locator(".map a").count() == 1000 and page.locator(".node b").first.inner_text() == "node10"
    assert page.get_by_text("missing-collective").first.is_hidden()
    assert page.evaluate("document.body.scrollHeight") < 4000
    assert page.evaluate("document.documentElement.scrollWidth") <= 1100
    page.click(".map .culprit")
    assert page.inner_text(".rank[open] summary").startswith("Rank 700 ")


def test_the_last_calls_as_text(large):
    lines = list(itertools.islice(report.render(large, PLAIN, everything=True), 60))
    table = [re.split(r"  +", line.strip()) for line in lines[lines.index("Last calls") + 2 :][:3]]
    assert table == [
        ["call", "rank 700", "ranks 0-699,701-999"],
        ["#1", "MPI_Bcast at empty_rank.c:9", "MPI_Bcast at empty_rank.c:9"],
        ["#2", "MPI_Barrier at empty_rank.c:12", "MPI_Allreduce at empty_rank.c:11", "<- they parted here"],
    ]


def test_the_page(browser, snapshot, tmp_path):
    (tmp_path / "page.html").write_text(html.page(snapshot))
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto((tmp_path / "page.html").as_uri())
    assert page.inner_text("h1") == "Deadlock: ranks 0-1 can never continue."
    assert (page.locator("svg g.stuck").count(), page.locator("svg path.cycle").count()) == (2, 2)
    assert page.locator("img").count() == 0 and HOSTILE[:-1] in page.inner_text("header")
    page.fill("#search", "unexpected 0 1")
    assert page.inner_text("#found") == "1 of 2 ranks"
    assert page.locator(".rank:visible summary").inner_text().startswith("Rank 1 ")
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


@pytest.mark.parametrize(("peer", "words"), [("any", "from any rank"), (None, "from an unknown rank")])
def test_a_source_that_was_not_read_is_not_called_a_wildcard(peer, words):
    receive = Operation(peer, peer, 7, state="pending", waited_on=True)
    world = Communicator("MPI_COMM_WORLD", 0, 3, (), (receive,), (), id=0, group=((0, 2, 1),))
    call = Call("MPI_Recv")
    process = Process(0, source="mpich", call=call, communicators=(world,), threads=(Thread(1, call=call),))
    assert f"for tag 7 {words} on" in "\n".join(report.render(report_on(Snapshot(processes=(process,))), PLAIN))
