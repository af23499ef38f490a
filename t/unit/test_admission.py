"""Rank 0's side of a worker's handshake."""

import errno
from contextlib import closing
from unittest.mock import Mock

import pytest
import trio.testing

from lwj.errors import LwjError
from lwj_broker.storage.store import Store
from lwj_broker.workers import handshake
from lwj_broker.workers.admission import Admission
from lwj_broker.workers.invitations import BY_HAND, Invitations, Invited
from lwj_broker.workers.roster import Roster


async def test_an_invitation_that_is_revoked_while_its_worker_waits_lets_nobody_in(tmp_path, nursery):
    with closing(Store(str(tmp_path))) as store:
        invitations, invited = Invitations(store), Invited(BY_HAND, None)
        pool = Mock(roster=Roster(store, 1), invitations=invitations)
        admission = Admission(Mock(), pool, Mock(), Mock(stopping=False), Mock(), nursery, Mock())
        greeting = handshake.Greeting(invitations.add(invited), b"secret", False, b"", "", None, "")
        ours, theirs = trio.testing.memory_stream_pair()

        async def wait_to_be_admitted():
            with pytest.raises(LwjError):
                await admission.serve(ours, greeting, invited, has_dialled=True)

        nursery.start_soon(wait_to_be_admitted)
        await trio.testing.wait_all_tasks_blocked()
        invitations.revoke(BY_HAND)
        admission.opened.set()
        with pytest.raises(LwjError, match="was revoked") as refusal:
            await handshake.receive(theirs, handshake.Welcome)
        assert refusal.value.errno == errno.EACCES
        assert not pool.roster.workers
