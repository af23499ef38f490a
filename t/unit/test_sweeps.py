"""Grids, points, quoting and CSV, and reporting from Python."""

import itertools
import os
import random
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from lwj import csvfile
from lwj.client import connect
from lwj.errors import LwjError
from lwj.job import params, queries, templates
from lwj.job.submitter import build_request
from lwj.sweeps import provenance, results, submission
from lwj_broker.job.model import Phase
from lwj_broker.sweeps import provenance as watching


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("0.10,1e-3,007", ["0.10", "1e-3", "007"]),
        ("-1..1", [-1, 0, 1]),
        ("08..10", ["08", "09", "10"]),
        ("1..2,5,../data,0.1..0.3", [1, 2, "5", "../data", "0.1..0.3"]),
        (r"[64\,64],a=b", ["[64,64]", "a=b"]),
        ([0.1, None, True, "1..3"], [0.1, None, True, "1..3"]),
        (range(0, 6, 2), [0, 2, 4]),
    ],
)
def test_the_values_of_a_parameter(given, values):
    grid = params.Grid().check({"x": given})
    assert list(params.values_of(grid["x"])) == values
    assert params.Grid().check(grid) == grid


@pytest.mark.parametrize(
    "grid",
    [
        {"x": ""},
        {"x": "1,,2"},
        {"x": "3..1"},
        {"x": []},
        {"x": [[1]]},
        {"x": [float("nan")]},
        {"x": 1},
        {"x": f"0..{10**30}"},
        {"x": range(10**30)},
        {"index": "1"},
        {"a b": "1"},
        {},
        "x=1",
    ],
)
def test_a_bad_grid_is_refused(grid):
    with pytest.raises(LwjError):
        submission.split({"grid": grid})


def test_a_grid_is_its_product_and_stays_small():
    grid = params.Grid().check({"a": "x,y", "b": "1..3", "c": [0.5, 1.5]})
    product = [
        dict(zip(grid, point, strict=True)) for point in itertools.product("xy", (1, 2, 3), (0.5, 1.5))
    ]
    assert [params.at(grid, index) for index in range(params.size(grid))] == product
    assert params.Grid().check({"a": range(1_000_000)}) == {"a": "0..999999"}


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_value_in_a_script_is_one_word_whatever_the_quotes(shell):
    places = [
        "{{x}}",
        '"{{x}}"',
        "'{{x}}'",
        '"$(printf %s {{x}})"',
        '"`printf %s {{x}}`"',
        "\"$(printf %s '{{x}}')\"",
    ]
    script = "# it's {{x}}\n: \\' '\\' \"'\"; printf '<%s>' " + " ".join(places)
    generator = random.Random(1)
    for _ in range(40):
        value = "".join(generator.choices(" \n\\'\"$`;#()*{}a!", k=8)) + "."
        words = templates.command_line({"cmdline": [shell, "-ec", script], "params": {"x": value}})
        assert subprocess.check_output(words, text=True) == f"<{value}>" * len(places)


@pytest.mark.parametrize(
    ("before", "is_quoted"),
    [
        ("sh -c", True),
        ("env /bin/bash -euo pipefail -c", True),
        ("bash -c -e --", True),
        ("bash -c -o pipefail", True),
        ("bash -e", False),
        ("sh -c script", False),
        ("bash train.sh -c", False),
        ("gcc -c", False),
    ],
)
def test_only_a_script_has_its_values_quoted(before, is_quoted):
    job = {"cmdline": [*before.split(), "{{x}}"], "params": {"x": "a b"}}
    assert templates.command_line(job)[-1] == ("'a b'" if is_quoted else "a b")


def test_csv_keeps_text_from_becoming_a_formula():
    cells = ["=1", "+a", "-a", "@a", " =1", "\t1", "-1.5e3", "+2", -3, None, 'a,"b']
    assert csvfile.format_rows([cells]) == "'=1,'+a,'-a,'@a,' =1,'\t1,-1.5e3,+2,-3,,\"a,\"\"b\"\r\n"


def run(client, command, **options):
    rest, sweep = submission.split(options)
    reply = submission.submit(client, build_request(rest, command), sweep)
    chosen = {"ids": f"{reply['first']}-{reply['last']}"}
    queries.wait(client, chosen)
    return chosen


def test_points_have_their_own_commands_and_parameters_also_when_rerun(instance, tmp_path):
    points = [
        {"params": {"+db": name}, "cmdline": ["lwj", "report", f"db={name}"]} for name in ("a b", "\udcff")
    ]
    with connect() as client:
        chosen = run(client, [], points=points, output=f"{tmp_path}/{{{{+db}}}}")
        queries.wait(client, {"ids": client.call("job.rerun", {"jobs": chosen, "fields": {}})["ids"]})
        rows = results.fetch(client, chosen)
        assert [(row["params"]["+db"], row["values"]["db"]) for row in rows] == [
            ("a b",) * 2,
            ("\udcff",) * 2,
        ]
        assert (tmp_path / "a b").exists()
        with pytest.raises(LwjError, match="would overwrite"):
            run(client, [], points=points[:1] * 2, output="{{+db}}")


def test_a_point_must_have_what_its_command_uses():
    with pytest.raises(LwjError, match="point 1 lacks 'a'"):
        submission.resolve({"cmdline": ["echo", "{{a}}"]}, {"points": [{"params": {"a": 1}}, {}]})


def test_a_plan_shows_the_variables_of_each_job_and_refuses_a_bad_url():
    request = {"cmdline": ["env"], "environ": {"RATE": "{{lr}}"}, "given_variables": ["RATE"]}
    plan = submission.resolve(request, {"grid": {"lr": ["1", "a b"]}})
    assert list(plan.shell_lines()) == ["RATE=1 env", "RATE='a b' env"]
    with pytest.raises(LwjError, match="Apprise"):
        submission.resolve({"cmdline": ["true"]}, {"notify": ["nothing://secret"]})


def test_no_name_of_a_value_displaces_another(instance):
    values = {"loss": 1, "loss.std": 2, "loss%2Estd": 3, ".": 4, "top.5": 5, "top": 6}
    with connect() as client:
        chosen = run(client, ["lwj", "report", *(f"{name}={value}" for name, value in values.items())])
        assert results.fetch(client, chosen)[0]["values"] == values


def test_a_search_finds_parameters_as_they_are_listed(instance):
    def found(chosen, text):
        return [job["params"] for job in client.call("job.search", {"jobs": chosen, "text": text})["jobs"]]

    with connect() as client:
        grid = run(client, ["true", "{{é}}{{n}}{{z}}"], grid={"é": "Adam,\"s'é", "n": "-1..1", "z": [None]})
        assert found(grid, "adam n=-1 z=none") == [{"é": "Adam", "n": -1, "z": None}]
        assert [each["n"] for each in found(grid, "é=\"s'é")] == [-1, 0, 1]
        assert found(grid, "n=2") == []
        points = run(client, ["true"], points=[{"params": {"lr": 0.1}}, {"params": {"lr": 0.2}}, {}])
        assert found(points, "lr=0.2") == [{"lr": 0.2}]


def test_a_loop_has_the_commit_of_each_moment_and_seldom_asks_git(tmp_path, monkeypatch):
    def git(*words):
        return subprocess.check_output(["git", "-C", tmp_path, *words], text=True).strip()

    asked, ask = [], provenance.Git._run
    monkeypatch.setattr(provenance.Git, "_run", lambda *words: asked.append(words) or ask(*words))
    monkeypatch.setattr(provenance, "_may_ask_git", lambda: False)
    git("init", "-q")
    for _ in range(2):
        git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-qm", "a")
        commits = {provenance.describe(str(tmp_path), [], os.environ)["git_commit"] for _ in range(9)}
        assert commits == {git("rev-parse", "HEAD")}
    assert len(asked) == 2


def test_a_mount_that_hangs_holds_up_neither_the_broker_nor_other_folders(monkeypatch):
    class Submission:
        def __init__(self, first, cwd):
            self.ids, self.fields = [first], {"cwd": cwd, "code-files": {"train.py": "1 0"}, "create-time": 0}

    def start(spec):
        job = SimpleNamespace(submission=spec, attempt=SimpleNamespace(starting_time=1))
        watcher.hear(SimpleNamespace(transitions=[(job, Phase.DISPATCHED, Phase.RUNNING)]))

    def hear_until(count):
        while len(changed) < count:
            watcher.hear(SimpleNamespace(transitions=[]))

    is_back, changed = threading.Event(), []
    monkeypatch.setattr(watching, "_change_time", lambda path: path.startswith("/hung/") and is_back.wait())
    watcher = watching.CodeChanges(SimpleNamespace(amend=lambda first, _: changed.append(first)))
    for first, cwd in enumerate(["/hung", "/hung", "/sound"]):
        start(Submission(first, cwd))
    hear_until(1)
    is_back.set()
    hear_until(3)
    assert changed == [2, 0, 1]


REPORTER = """
import atexit, multiprocessing
from lwj import report

class Tensor:
    def tolist(self):
        return [0.25]

def in_child():
    report(child=1)
    report(child=2)

for step in range(50_000):
    report(step=step, loss=Tensor())
child = multiprocessing.get_context("fork").Process(target=in_child)
child.start()
child.join()
atexit.register(report, at_exit=float("inf"))
report(last=True)
raise RuntimeError
"""


def test_the_last_values_arrive_however_the_program_ends_and_in_few_commits(instance):
    with connect() as client:
        before = client.call("kvs.wait", {"version": 0})["version"]
        (row,) = results.fetch(client, run(client, [sys.executable, "-c", REPORTER]))
        assert row["values"] == {"step": 49_999, "loss": 0.25, "child": 2, "last": True, "at_exit": "inf"}
        assert client.call("kvs.wait", {"version": 0})["version"] - before < 10 * row["time"] + 6


def test_a_file_that_is_rewritten_at_once_or_long_after_gets_another_fingerprint(tmp_path, monkeypatch):
    script, marks = tmp_path / "script", set()
    for digit in "0123456789":
        script.write_text(digit)
        marks.add(provenance.fingerprint(str(script)))
    monkeypatch.setattr(provenance, "_COARSEST_FILE_TIME", -1)
    assert provenance.fingerprint(str(script)) in marks
    before = script.stat().st_ctime_ns
    while script.stat().st_ctime_ns == before:
        script.write_text("x")
    assert len({*marks, provenance.fingerprint(str(script))}) == 11
