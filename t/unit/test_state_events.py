"""The events of a new array travel as one, and every subscriber still hears of each job."""

from itertools import islice

from lwj.client import connect
from lwj.job.events import expanded
from lwj.job.submitter import build_request, submit


def test_an_array_is_one_event_for_those_who_expand_it_and_many_for_the_others(instance):
    with connect() as client:
        compact, plain = (
            iter(client.stream("event.sub", {"prefixes": ["wreck.state.submitted"], "ranges": ranges}))
            for ranges in (True, False)
        )
        assert (next(compact), next(plain)) == (None, None)
        first = submit(client, build_request({"hold": True}, ["true"]), array="0-99")["first"]
        events = list(expanded(*next(compact)))
        assert events == list(map(tuple, islice(plain, 100)))
    assert [payload["kvs_path"] for _, payload in events] == [f"lwj.{first + each}" for each in range(100)]
    assert {payload["ntasks"] for _, payload in events} == {1}


def test_an_event_of_a_user_is_left_as_it_is():
    event = "wreck.state.mine", {"jobid": [1, 3]}
    assert list(expanded(*event)) == [event]
