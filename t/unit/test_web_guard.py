"""Whom `lwj web` answers, and what it never tells."""

import http.client
import json
import ssl
import subprocess

import pytest
from browser import lwj_web

from lwj_http.app import OPERATIONS
from lwj_http.server import Address

SECRET = "hunter2-in-the-environment"


def ask(server, method, path, headers=(), body=None, context=None):
    """A header whose value is None is left out."""
    place = {"host": "127.0.0.1", "port": int(server.port), "timeout": 120}
    connection = http.client.HTTPSConnection(**place, context=context) if context else None
    connection = connection or http.client.HTTPConnection(**place)
    headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json", **dict(headers)}
    given = {name: value.format(port=server.port) for name, value in headers.items() if value}
    connection.request(method, path, body and json.dumps(body), given)
    with connection.getresponse() as response:
        return response.status, response.headers, response.read().decode()


@pytest.fixture(scope="module")
def server(instance):
    with lwj_web(API_KEY=SECRET) as running:
        yield running


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Origin": "http://127.0.0.1:{port}", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),  # Through ssh -L.
        ({"Host": "[::1]:{port}"}, 200),
        ({"Authorization": None}, 401),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "rebound.example:{port}", "Origin": "http://rebound.example:{port}"}, 403),
        ({"Host": "localhost.example"}, 403),
    ],
)
def test_the_token_the_host_and_the_origin_are_checked(server, headers, status):
    assert ask(server, "POST", "/v1/actions/cancel", headers, {"all": True})[0] == status


def test_no_route_takes_the_token_from_the_query_or_from_a_cookie(server):
    headers = {"Authorization": None, "Cookie": f"token={server.token}"}
    for operation in OPERATIONS:
        path = f"{operation.path.format(id=1)}?token={server.token}"
        assert ask(server, operation.method, path, headers)[0] == 401


@pytest.mark.parametrize("path", ["/", "/jobs/1", "/page/main.js", "/v1/overview", "/v1/nothing"])
def test_every_answer_is_confined(server, path):
    _, headers, _ = ask(server, "GET", path)
    policy = headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self' 'sha256-")
    assert "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert not {"set-cookie", "access-control-allow-origin"} & set(map(str.lower, headers))
    assert ask(server, "GET", path, {"Host": "rebound.example"})[0] == 403


@pytest.mark.parametrize(
    "path", ["/page/../app.py", "/page/%2e%2e/app.py", "/page/none.js", "/v1/scheduler/jobs"]
)
def test_nothing_else_is_served(server, path):
    assert ask(server, "GET", path)[0] == 404


def test_no_answer_holds_an_environment(server):
    request = {"cmdline": ["true"], "array": "1-2", "notify_cmd": f"true {SECRET}"}
    job_id = json.loads(ask(server, "POST", "/v1/jobs", body=request)[2])["id"]
    subprocess.run(["lwj", "wait", str(job_id)], check=True)
    assert SECRET in subprocess.check_output(["kvs", "get", f"lwj.{job_id}.environ"], text=True)
    for operation in OPERATIONS:
        if operation.method == "GET" and operation.path != "/v1/events":
            status, _, text = ask(server, "GET", operation.path.format(id=job_id))
            assert (status, SECRET in text) == (200, False), operation.path
    assert json.loads(ask(server, "GET", "/v1/jobs?search=hunter2")[2])["jobs"] == []


def test_a_read_only_link_changes_nothing(instance):
    with lwj_web("--read-only") as server:
        assert ask(server, "GET", "/v1/overview")[0] == 200
        for operation in (each for each in OPERATIONS if each.method != "GET"):
            status, _, text = ask(server, operation.method, operation.path.format(id=1), body={"all": True})
            assert (status, "can only look" in text) == (403, True)


def test_with_tls_the_names_are_those_of_the_certificate(instance, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "cert"
    subject = ["-subj", "/CN=lwj", "-addext", "subjectAltName=DNS:*.lab.example,DNS:box.example,IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*make, *subject], check=True, capture_output=True)
    assert Address("0.0.0.0", 0, str(certificate)).names()[0] == "box.example"
    context = ssl.create_default_context(cafile=certificate)
    with lwj_web("--tls-cert", certificate, "--tls-key", key) as server:
        assert server.url.startswith("https://127.0.0.1:")
        for host, status in (("box.example", 200), ("a.lab.example", 200), ("other.example", 403)):
            headers = {"Host": host, "Origin": f"https://{host}"}
            assert ask(server, "GET", "/v1/jobs", headers, context=context)[0] == status


@pytest.mark.parametrize(
    ("options", "named"),
    [(["--host", "0.0.0.0"], "--tls-cert"), (["--tls-cert", "/dev/null"], "certificate")],
)
def test_a_bad_start_is_one_line(instance, options, named):
    ran = subprocess.run(["lwj", "web", *options], capture_output=True, text=True, timeout=120)
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (1, "", 1)
    assert named in ran.stderr
