"""`lwj serve`, as a real process, driven by the real chronos-python and by plain requests."""

import http.client
import json
import os
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from base64 import b64encode
from contextlib import contextmanager
from pathlib import Path

import chronos
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from lwj.job import fields
from lwj_http.overview import seconds_left

LWJ_START = ["--cores", "4", "--gpus", "2"]
NEVER = "R/2200-01-01T00:00:00Z/P1D"
LOGIN = {"Authorization": f"Basic {b64encode(b'me:se:cret').decode()}"}
GPUS_ON = "--enable-features=gpu_resources"


class HttpServer:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().strip()
        self.context = None

    def ask(self, method, path, body=None, headers=LOGIN):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **headers}
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=self.context)
        try:
            response = urllib.request.build_opener(*handlers).open(request, timeout=120)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            self.headers = response.headers
            content = response.read()
            is_json = response.headers.get_content_type() == "application/json"
            return response.status, json.loads(content) if is_json else content.decode()

    def get(self, path):
        status, content = self.ask("GET", path)
        assert status == 200, content
        return content


@contextmanager
def serving(folder, *options, login=True, **environ):
    (folder / "login").write_bytes(b"\xef\xbb\xbfme:se:cret\r\n")
    (folder / "login").chmod(0o600)
    command = ["lwj", "serve", "--port", "0", *options, *(["--credentials-file", "login"] * login)]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | environ, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield HttpServer(process)
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def server(instance, folder):
    with serving(folder, GPUS_ON) as running:
        yield running


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def job(name, command="true", **rest):
    when = {} if "parents" in rest else {"schedule": NEVER}
    return {"name": name, "command": command, "owner": "", "disabled": False, "async": False, **when, **rest}


@pytest.mark.parametrize("version", ["v1", None])
def test_chronos_python_makes_every_call(server, folder, version):
    address = server.url.removeprefix("http://")
    client = chronos.connect(address, username="me", password="se:cret", scheduler_api_version=version)

    def listed(name):
        return next(each for each in client.list() if each["name"] == name)

    assert client.scheduler_graph().strip() in ("", b"")
    client.add(job("train"))
    client.update(job("train", f"echo $CUDA_VISIBLE_DEVICES $CHRONOS_RESOURCE_GPU >seen{version}", gpus=2))
    client.add(job("report", f"cp seen{version} copy{version}", parents=["train"]))
    client.run("train")
    eventually(lambda: listed("report")["successCount"])
    assert (folder / f"copy{version}").read_text() == "0,1 2\n"
    assert (listed("train")["gpus"], listed("train")["mem"], listed("report")["parents"]) == (
        2,
        128,
        ["train"],
    )
    assert [each["name"] for each in client.search(name="REP", command="cp seen")] == ["report"]
    stat = client.job_stat("train")
    assert (stat["histogram"]["count"], stat["taskStatHistory"][0]["status"]) == (1, "Success")
    assert "link,train,report" in str(client.scheduler_graph())
    for statistic in ("99th", "98th", "95th", "75th", "median", "mean"):
        times = getattr(client, f"scheduler_stat_{statistic}")()
        assert {each["jobNameLabel"] for each in times} == {"train", "report"}
    assert client.metrics()["counters"]["jobs.run.success.train"] == {"count": 1}

    client.update(job("train", "sleep 600"))
    client.run("train")
    client.delete_tasks("train")
    eventually(lambda: {each["state"] for each in server.get("/scheduler/jobs/summary")["jobs"]} == {"idle"})
    assert (listed("train")["successCount"], listed("train")["errorCount"]) == (0, 0)
    client.delete("train")
    assert listed("report")["schedule"].startswith("R/2200-01-01")
    client.delete("report")
    with pytest.raises(chronos.ChronosAPIError):
        client.run("report")


def test_the_routes_that_the_client_lacks(server, folder):
    root = "/v1/scheduler"
    etl = job("etl", "echo >>said $MESOS_TASK_ID", dataProcessingJobType=True, mem=64, disk=1e6)
    assert server.ask("POST", f"{root}/iso8601", etl)[0] == 204
    assert server.ask("PUT", f"{root}/job/etl?arguments=$(x);")[0] == 204
    eventually(lambda: server.get(f"{root}/job/etl")["successCount"])
    task, argument = (folder / "said").read_text().split()
    assert argument == "$(x);"
    done = {"numAdditionalElementsProcessed": 7}
    assert server.ask("POST", f"{root}/job/etl/task/{task}/progress", done)[0] == 204
    assert server.get(f"{root}/job/stat/etl")["taskStatHistory"][0]["numElementsProcessed"] == 7
    assert server.get("/v1/jobs?name=etl")["jobs"][0]["mem"] == 64 << 20
    assert server.ask("PUT", f"{root}/job/success/etl")[1].endswith("true")
    assert server.ask("PUT", f"{root}/job/success/none")[1].endswith("false")
    assert server.get(f"{root}/jobs/search?any=SAID")[0]["successCount"] == 2
    assert server.get(f"{root}/jobs/search?any=other") == []
    assert '"etl";' in server.get(f"{root}/graph/dot")
    assert (server.get("/ping"), list(server.get("/leader"))) == ("pong\n", ["leader"])
    assert server.ask("DELETE", f"{root}/job/etl")[0] == 204
    assert server.ask("GET", f"{root}/job/etl")[0] == 400


@pytest.mark.parametrize(
    ("route", "body", "named"),
    [
        ("iso8601", b"{", "JSON"),
        ("iso8601", b"[]", "object"),
        ("iso8601", b" " * (5 << 20), "limit"),
        ("iso8601", job("a b"), "name"),
        ("iso8601", job("a", schedule="R/soon/P1D"), "schedule"),
        ("iso8601", job("a", scheduleTimeZone="Mars/Base"), "scheduleTimeZone"),
        ("iso8601", job("a", cpus="many"), "cpus"),
        ("iso8601", job("a", mem=float("nan")), "mem"),
        ("iso8601", job("a", lastSuccess="9999-12-31T23:00:00-23:00"), "lastSuccess"),
        ("iso8601", job("a", gpus=1.5), "gpus"),
        ("iso8601", job("a", gpus=3), "GPUs"),
        ("iso8601", job("a", "\ud800"), "command"),
        ("iso8601", job("a", container={"type": "DOCKER", "image": "x"}), "container"),
        ("iso8601", job("a", "https://files.example/run.sh"), "URL"),
        ("iso8601", job("a", runAsUser="somebody-else"), "runAsUser"),
        ("dependency", job("a", parents=["nobody"]), "parents"),
        ("dependency", job("a", parents=["a"]), "cycle"),
        ("dependency", job("a", parents=[]), "parents"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_chronos_job_changes_nothing(server, route, body, named):
    status, error = server.ask("POST", f"/v1/scheduler/{route}", body)
    assert (status // 100, error["status"]) == (4, status)
    assert named in error["message"]
    assert server.get("/v1/scheduler/jobs") == []


def test_a_listing_has_what_was_posted_and_numbers_pass_for_text(server, folder):
    posted = job("first", scheduleTimeZone="Europe/Paris", cpus=0.5, epsilon="PT30M")
    variables = [{"name": "PORT", "value": 8080}]
    child = job("next", "sh", shell=False, parents=["first"] * 2, environmentVariables=variables)
    arguments = ["sh", "-c", "echo >told $PORT $0 $1", 1.5, True]
    assert server.ask("POST", "/scheduler/iso8601", posted)[0] == 204
    assert server.ask("POST", "/scheduler/dependency", child | {"arguments": arguments})[0] == 204
    assert posted.items() <= server.get("/scheduler/job/first").items()
    assert server.get("/scheduler/job/next")["parents"] == ["first"]
    server.ask("PUT", "/scheduler/job/next")
    eventually(lambda: server.get("/scheduler/job/next")["successCount"])
    assert (folder / "told").read_text() == "8080 1.5 true\n"
    assert [server.ask("DELETE", f"/scheduler/job/{name}")[0] for name in ("next", "first")] == [204, 204]


def test_gpus_need_the_feature(instance, tmp_path):
    with serving(tmp_path) as server:
        status, error = server.ask("POST", "/scheduler/iso8601", job("a", gpus=1))
    assert status == 400
    assert GPUS_ON in error["message"]


def test_default_gpus_yield_to_the_job_and_to_the_site(instance, tmp_path):
    site = tmp_path / "site.toml"
    options = ["--enable_features", "gpu_resources", "--mesos_task_gpu=1"]
    with serving(tmp_path, *options, LWJ_SITE_CONFIG=str(site)) as server:
        for given, gpus in (({}, 1), ({"gpus": 0}, 0)):
            server.ask("POST", "/scheduler/iso8601", job("a", **given))
            assert server.get("/scheduler/job/a")["gpus"] == gpus
        server.ask("DELETE", "/scheduler/job/a")
        site.write_text("[gpus]\nenabled = false\n")
        assert str(site) in server.ask("POST", "/scheduler/iso8601", job("a"))[1]["message"]


def test_a_relative_folder_starts_from_the_servers(server, folder):
    (folder / "run").mkdir()
    _, made = server.ask("POST", "/v1/jobs", {"cmdline": ["pwd", "-P"], "cwd": "run"})
    assert server.get(f"/v1/jobs/{made['id']}/output") == f"{folder.resolve()}/run\n"


def test_ordinary_jobs(server, folder):
    script = "echo $A $CUDA_VISIBLE_DEVICES; echo err >&2; exit 3"
    request = {"cmdline": ["sh", "-c", script], "gpus_per_task": 1, "environ": {"A": "b"}, "name": "paged"}
    status, first = server.ask("POST", "/v1/jobs", request)
    assert (status, first["ngpus"]) == (201, 1)
    assert server.get(f"/v1/jobs/{first['id']}/output?stream=stdout") == "b 0\n"
    assert server.get(f"/v1/jobs/{first['id']}/output?stream=stderr&follow=false") == "err\n"
    assert server.get(f"/v1/jobs/{first['id']}")["exit_code"] == 3

    _, second = server.ask("POST", "/v1/jobs", {"cmdline": ["sleep", "600"], "name": "paged"})
    page = server.get("/v1/jobs?name=paged&limit=1")
    assert ([each["id"] for each in page["jobs"]], page["next"]) == ([first["id"]], first["id"])
    page = server.get(f"/v1/jobs?name=paged&limit=1&after={page['next']}")
    assert ([each["id"] for each in page["jobs"]], page["next"]) == ([second["id"]], None)
    assert server.ask("DELETE", f"/v1/jobs/{second['id']}")[0] == 204
    eventually(lambda: server.get(f"/v1/jobs/{second['id']}")["exit_code"])

    assert server.ask("GET", "/v1/jobs/999999")[0] == 404
    families = text_string_to_metric_families(server.get("/v1/metrics"))
    metrics = {sample.name: sample.value for family in families for sample in family.samples}
    assert (metrics["lwj_jobs_ended_total"], metrics["lwj_cores_free"]) == (second["id"], 4)
    assert "lwj_jobs_ended_created" not in metrics


@pytest.mark.parametrize(
    ("path", "body", "said"),
    [
        ("/v1/jobs", {"gpus": 1}, "'gpus'; use gpus_per_task"),
        ("/v1/jobs", {"wall_time": 1}, "did you mean walltime"),
        ("/v1/jobs", {"gpu_mask": ["0"]}, "no field 'gpu_mask'"),
        ("/v1/jobs", {"immediate": True}, "no field 'immediate'"),
        ("/v1/jobs", {"grid": {"unused": [1]}}, "unused"),
        ("/v1/jobs?sort=size", None, "sort takes one of id, -id"),
        ("/v1/jobs?hold=true", {}, "'hold'; this route takes none"),
        ("/v1/jobs?stat=running", None, "did you mean state"),
        ("/v1/jobs?state=running&state=failed", None, "more than once"),
    ],
)
def test_nothing_in_a_request_is_ignored(server, path, body, said):
    request = None if body is None else {"cmdline": ["true"], "name": "misspelt", **body}
    status, error = server.ask("POST" if request else "GET", path, request)
    assert status == 400
    assert said in error["message"]
    assert server.get("/v1/jobs?name=misspelt")["jobs"] == []


def test_arrays_and_grids_are_submitted_and_their_results_read(server):
    request = {"cmdline": ["lwj", "report", "loss={{lr}}"], "grid": {"lr": [0.5, 0.25]}, "name": "gridded"}
    status, first = server.ask("POST", "/v1/jobs", request)
    ids = f"{first['id']}-{first['id'] + 1}"
    assert (status, first["params"], server.headers["Lwj-Ids"]) == (201, {"lr": 0.5}, ids)
    assert server.get(f"/v1/jobs/{first['id']}/command")["words"] == ["lwj", "report", "loss=0.5"]
    subprocess.run(["lwj", "wait", ids], check=True)
    table = server.get("/v1/results?name=gridded&sort=loss")
    assert [column["title"] for column in table["columns"]] == ["lr", "loss"]
    assert [row["values"] for row in table["rows"]] == [{"loss": 0.25}, {"loss": 0.5}]
    assert server.get(f"/v1/results.csv?ids={ids}").startswith("id,lr,loss,")

    _, first = server.ask("POST", "/v1/jobs", {"cmdline": ["echo", "{{index}}"], "array": "3-9:3"})
    assert server.get(f"/v1/jobs/{first['id'] + 2}/output") == "9\n"
    eventually(lambda: server.get(f"/v1/jobs/{first['id']}/submission")["array"]["succeeded"] == 3)


def test_the_tail_of_the_output_goes_on_from_an_offset(server):
    def tail(job_id, offset=0):
        text = server.get(f"/v1/jobs/{job_id}/output/tail?offset={offset}")
        return text, server.headers["Lwj-Cut"]

    short, long = (
        int(subprocess.check_output(["lwj", "submit", "--wait", "seq", last])) for last in ("2", "900000")
    )
    assert tail(short) == ("1\n2\n", "false")
    assert tail(short, server.headers["Lwj-Offset"]) == ("", "false")
    text, is_cut = tail(long)
    assert (len(text), text[-7:], is_cut) == (512 << 10, "900000\n", "true")


def test_attempts_are_listed_from_the_last_a_page_at_a_time(server):
    since = server.get("/v1/attempts")["time"]
    submit = ["lwj", "submit", "--wait", "-g", "0.25", "-c", "0.5", "--array", "1-5", "true"]
    first = int(subprocess.check_output(submit).partition(b"-")[0])
    pages = [server.get(f"/v1/attempts?since={since}&limit=2")]
    while pages[-1]["next"]:
        pages.append(server.get(f"/v1/attempts?since={since}&limit=2&until={pages[-1]['next']}"))
    attempts = [attempt for page in pages for attempt in page["attempts"]]
    assert sorted(attempt["id"] for attempt in attempts) == list(range(first, first + 5))
    for (node,) in (attempt["nodes"] for attempt in attempts):
        assert (node["gpu_share"], node["core_share"] * len(node["cores"])) == pytest.approx((0.25, 0.5))


@pytest.mark.parametrize(
    ("waiting", "elapsed", "left"), [(0, [4], 6), (0, [4, 30], 6), (8, [0, 10], 45), (3, [2], 38)]
)
def test_the_time_left_follows_from_the_latest_successes(waiting, elapsed, left):
    successes = [{"attempts": [{"starting_time": 0, "end_time": end}]} for end in (8, 12)]
    running = [{"starting_time": 100 - seconds} for seconds in elapsed]
    assert seconds_left({"waiting": waiting, "running": len(running)}, successes, running, 100) == left


def test_events_name_the_jobs_that_change_and_leave_no_connection_behind(instance, tmp_path):
    def sockets():
        return psutil.Process(server.process.pid).num_fds()

    with serving(tmp_path) as server:
        server.get("/v1/overview")
        stream = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=120)
        stream.request("GET", "/v1/events", headers=LOGIN)
        lines = stream.getresponse()
        assert (next(lines), json.loads(next(lines)[5:])["read_only"]) == (b"event: hello\n", False)
        while_open = sockets()
        job_id = subprocess.check_output(["lwj", "submit", "--wait", "true"], text=True).strip()
        assert f'data: {{"ids": "{job_id}"}}\n'.encode() in lines
        stream.close()
        eventually(lambda: sockets() <= while_open - 2)


def test_large_output_passes_in_bounded_memory(instance, tmp_path):
    def peak():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) << 10

    size = 100 << 20
    with serving(tmp_path) as server:
        job_id = server.ask("POST", "/v1/jobs", {"cmdline": ["head", "-c", str(size), "/dev/zero"]})[1]["id"]
        subprocess.run(["lwj", "wait", str(job_id)], check=True)
        before = peak()
        for follow in ("true", "false"):
            assert len(server.get(f"/v1/jobs/{job_id}/output?follow={follow}")) == size
        assert peak() - before < size // 2


def test_output_with_a_gap_is_broken_off(server, tmp_path):
    settings = tmp_path / "small.toml"
    settings.write_text('[output]\nlimit = "1M"\n')
    submit = ["env", f"LWJ_CONFIG={settings}", "lwj", "submit", "--wait", "seq", "1000000"]
    job_id = int(subprocess.check_output(submit))
    with pytest.raises(http.client.IncompleteRead) as broken:
        server.get(f"/v1/jobs/{job_id}/output?stream=stdout")
    assert broken.value.partial.endswith(b"\n1000000\n")


@pytest.mark.parametrize("action", ["cancel", "hold", "release", "requeue", "rerun", "update"])
@pytest.mark.parametrize(
    ("selection", "said"),
    [
        ({}, "no jobs"),
        ({"all": False}, "no jobs"),
        ({"all": True, "nmae": "x"}, "name"),
        ({"ids": 1 << 70}, "ids"),
    ],
)
def test_an_action_never_takes_a_slip_for_every_job(server, action, selection, said):
    changes = {"priority": 1} if action == "update" else {}
    status, error = server.ask("POST", f"/v1/actions/{action}", selection | changes)
    assert (status, said in error["message"]) == (400, True)


def test_the_document_has_every_job_option(server):
    schemas = server.get("/v1/openapi.json")["components"]["schemas"]
    assert {field.name for field in fields.JOB_OPTIONS} <= set(schemas["JobRequest"]["properties"])
    assert "environ" not in schemas["Job"]["properties"]
    assert None in schemas["Job"]["properties"]["on"]["enum"]


def test_schemathesis_finds_no_server_error(start_instance, tmp_path):
    # Generated requests must never run: they name random commands, output files and engines.
    no_engines = tmp_path / "no-engines.toml"
    no_engines.write_text(
        '[engines]\nslurm.arguments = ["{{off}}"]\nlsf.arguments = ["{{off}}"]\nk8s.pod-template = "off"\n'
    )
    uri = start_instance("--cores", "2", "--config", str(no_engines))
    for engine in ("slurm", "lsf", "k8s"):
        dry_run = ["wreckrun", "--dry-run", "--on", engine, "true"]
        assert subprocess.run(dry_run, env=os.environ | {"FLUX_URI": uri}).returncode == 1
    subprocess.run(["lwj", "drain", "0"], env=os.environ | {"FLUX_URI": uri}, check=True)
    with serving(tmp_path, FLUX_URI=uri) as server:
        # Job 1 has ended, and ids of jobs that never will are not drawn for the route that waits.
        server.ask("POST", "/v1/jobs", {"cmdline": ["true"]})
        server.ask("DELETE", "/v1/jobs/1")
        common = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/v1/openapi.json"),
            *(
                "--header",
                "Authorization: " + LOGIN["Authorization"],
                "--checks",
                "not_a_server_error,response_schema_conformance",
            ),
            *("--phases", "coverage,fuzzing", "--max-examples", "20", "--seed", "1"),
            *("--generation-database", "none", "--suppress-health-check", "all", "--request-timeout", "120"),
        ]
        common += ["--exclude-path", "/v1/events"]  # It never ends.
        for which in ("--include-operation-id", "--exclude-operation-id"):
            ran = subprocess.run([*common, which, "output"], cwd=tmp_path, capture_output=True, text=True)
            assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 401),
        ({"Authorization": f"Basic {b64encode(b'me:wrong').decode()}"}, 401),
        ({"Authorization": "Basic \xff"}, 401),
        (LOGIN | {"Origin": "http://localhost:1"}, 403),
        (LOGIN | {"Sec-Fetch-Site": "same-site"}, 403),
        (LOGIN | {"Content-Type": "text/plain"}, 415),
    ],
)
def test_strangers_and_web_pages_cannot_submit(server, headers, status):
    assert server.ask("POST", "/v1/jobs", {"cmdline": ["true"], "name": "intruder"}, headers)[0] == status
    assert server.get("/v1/jobs?name=intruder")["jobs"] == []


def test_the_challenge_reaches_a_client_that_sends_a_long_body(server):
    assert server.ask("POST", "/scheduler/iso8601", b" " * (4 << 20), headers={})[0] == 401


def test_without_a_file_there_is_a_token_and_tls_works(instance, tmp_path):
    subject = ["-subj", "/CN=lwj", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", "key", "-out", "cert"]
    subprocess.run([*make, *subject], cwd=tmp_path, check=True, capture_output=True)
    with serving(tmp_path, "--tls-cert", "cert", "--tls-key", "key", login=False) as server:
        server.context = ssl.create_default_context(cafile=tmp_path / "cert")
        header = dict([server.process.stdout.readline().strip().split(": ")])
        assert server.url.startswith("https://127.0.0.1:")
        assert [server.ask("GET", "/ping", headers=each)[0] for each in (header, LOGIN, {})] == [
            200,
            401,
            401,
        ]


@pytest.mark.parametrize("mode", [0o604, 0o640, 0o602])
def test_credentials_that_are_open_to_others_are_refused(instance, tmp_path, mode):
    (tmp_path / "login").write_text("me:secret\n")
    (tmp_path / "login").chmod(mode)
    command = ["lwj", "serve", "--credentials-file", "login", "--tls-cert", "/dev/null"]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert "chmod 600" in ran.stderr


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--enable-features=warp"], "warp"),
        (["--default-gpus", "1"], GPUS_ON),
        (["--host", "192.0.2.1"], "--tls-cert"),
        (["--tls-cert", "/dev/null"], "certificate"),
        (["--credentials-file", "/dev/null"], "user:password"),
    ],
)
def test_a_bad_start_is_one_line(instance, options, named):
    ran = subprocess.run(
        ["lwj", "serve", "--port", "0", *options], capture_output=True, text=True, timeout=120
    )
    assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
    assert named in ran.stderr
