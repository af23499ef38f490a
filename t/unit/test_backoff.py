"""When a broker or a shell that has died is started again."""

from lwj.host.backoff import Backoff


def test_deaths_in_a_row_slow_down_and_end_in_giving_up():
    backoff, now, delays = Backoff(), 100.0, []
    while (delay := backoff.delay(now, timeout=30)) is not None and now < 1000:
        delays.append(delay)
        now += delay + 0.1
        backoff.serves(now)
    assert delays[0] == 0 and delays[-1] == 1 and delays == sorted(delays)
    assert 130 <= now < 132


def test_one_that_served_for_a_while_is_always_replaced_at_once():
    backoff = Backoff()
    for now in range(0, 1000, 3):
        backoff.serves(now)
        assert backoff.delay(now + 2, timeout=30) == 0


def test_slow_starts_that_never_serve_are_no_success():
    backoff = Backoff()
    delays = [backoff.delay(now, timeout=30) for now in range(0, 140, 20)]
    assert delays[-1] is None and None not in delays[:-1]
