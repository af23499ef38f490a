"""`job.search`, against a plain sort of every job. The jobs span several of its slices."""

import subprocess

import pytest

from lwj.client import connect
from lwj.job import paging, queries, states

GAP = 20_000  # Held jobs, which put the others into different slices.


@pytest.fixture(scope="module")
def client(instance):
    def submit(*words, **how):
        subprocess.run(["lwj", "submit", *words], capture_output=True, **how)

    for names in ("mz", "aM"):
        submit(
            "--wait", "-J", f"{names[0]}-Name", "--array", "0-3", "sh", "-c", "exit {{index}} # Needle 100%"
        )
        submit("--wait", "--each", "-", input=b"true\ntrue a needle\nfalse\n")
        submit("--hold", "-J", names[1], "true")
        submit("--hold", "-J", "gap", "--array", f"1-{GAP}", "true")
    with connect() as connection:
        yield connection


FEW = f"1-12,{GAP - 1}-{GAP + 20},{2 * GAP}-{2 * GAP + 16}"
KEYS = {
    "id": lambda job: 0,
    "name": lambda job: job["name"] or "",
    "state": lambda job: job["outcome"] or f"{states.NUMBERS[job['state']]:02}",
    "exit_code": lambda job: -1 if job["exit_code"] is None else job["exit_code"],
    "end_time": lambda job: job["complete_time"] or 0,
}


def every_page(client, jobs, **how):
    ids, after = [], 0
    while after is not None:
        page = client.call("job.search", {"jobs": jobs, "after": after, "limit": 5, **how})
        assert page["jobs"] or not after
        ids += [job["id"] for job in page["jobs"]]
        after = page["next"]
    return ids


@pytest.mark.parametrize("sort", paging.SORT.kind.choices)
@pytest.mark.parametrize("jobs", [{"ids": FEW}, {"state": ["succeeded", "failed"]}])
def test_the_pages_make_up_the_whole_order(client, jobs, sort):
    key = KEYS[sort.removeprefix("-")]
    expected = sorted(
        queries.listings(client, jobs), key=lambda job: (key(job), job["id"]), reverse="-" in sort
    )
    assert every_page(client, jobs, sort=sort) == [job["id"] for job in expected]


@pytest.mark.parametrize(
    ("text", "firsts"),
    [
        ("NEEDLE", [1, 2, 3, 4, 6]),
        ("-name", [1, 2, 3, 4]),
        ("-c exit", [1, 2, 3, 4]),
        ("_", []),
        ("'%\"", []),
    ],
)
def test_text_is_found_in_names_commands_and_lines(client, text, firsts):
    assert every_page(client, {"all": True}, text=text) == firsts + [job_id + 8 + GAP for job_id in firsts]


def test_a_number_finds_that_job(client):
    assert every_page(client, {"all": True}, text="777") == [777]
