"""The evaluator that learns, as a plug-in that wraps it would use it."""

from lwj_broker.job.ingest import memory_history as history


def test_in_memory_it_keeps_only_the_kinds_of_job_that_it_heard_of_last(monkeypatch):
    monkeypatch.setattr(history, "KINDS_KEPT", 2)
    evaluator = history.History()
    for name in "abac":
        evaluator.report(
            {"name": name, "ntasks": 1, "nnodes": 1, "peak_mem": 1 << 30, "outcome": "succeeded"}
        )
    learnt = {"mem": 1280 << 20}
    assert [evaluator.evaluate({"name": name}) for name in "abc"] == [learnt, {}, learnt]
