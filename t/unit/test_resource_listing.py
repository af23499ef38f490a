"""What `resource.list` says of ranks that run no jobs, and what its clients make of it."""

import sqlite3
from unittest import mock

import pytest

from lwj.resource.inventory import Gpu, Inventory
from lwj_broker.resource.drains import Drains
from lwj_broker.resource.service import ResourceService
from lwj_broker.sched.scheduler import Scheduler
from lwj_cmd import checkup

LOGIN = Inventory(0, "login", 2, 1 << 30, gpus=(Gpu("0"),))


@pytest.fixture
def service():
    db, scheduler = sqlite3.connect(":memory:"), Scheduler()
    store = mock.Mock(read=db.execute, write=db.execute, declare=db.execute, has_table=lambda _: False)
    parts = mock.Mock(watches={}), mock.Mock(), mock.Mock(lost={}), mock.Mock()
    yield ResourceService(scheduler, Drains(store, scheduler), *parts)
    db.close()


def listed(service):
    request = mock.Mock()
    service.list_ranks(request)
    return request.reply.call_args.args[0]


def test_a_rank_in_standby_is_listed_apart_and_can_be_drained(service):
    service.join(LOGIN)
    service.lose(0, "")
    service.drain(mock.Mock(), None, "0", "hot")
    listing = listed(service)
    (rank,) = listing["unavailable"]
    assert (listing["ranks"], rank["state"], rank["free_cores"]) == ([], "standby", 0)
    findings = list(checkup._instance({"version": checkup.__version__}, listing))
    assert [finding.status for finding in findings] == [checkup.OK, checkup.NOTE]

    service.join(LOGIN)
    listing = listed(service)
    assert (listing["unavailable"], listing["ranks"][0]["gpus"][0]["reason"]) == ([], "hot")
