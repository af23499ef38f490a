"""A pytest plug-in for joblib's suite. That checks only results, so this adds that lwj has run the work."""

import pytest

import lwj
import lwj.joblib


@pytest.fixture(scope="module", autouse=True)
def workers_were_jobs():
    before = len(lwj.jobs(name="joblib", state="succeeded"))
    yield
    assert len(lwj.jobs(name="joblib", state="succeeded")) > before
