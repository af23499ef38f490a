"""Submitting, listing and following jobs, for `wreck.lua`."""

from typing import Any

from lwj.client import Client, locate
from lwj.errors import LwjError
from lwj.idset import LARGEST_ID
from lwj.job import outcome
from lwj.job.submitter import submission
from lwj.output.follower import Follower, Streams
from lwj_lua.channel import LuaChannel
from lwj_lua.native import exported, plain_errors


class Jobs:
    def __init__(self, channel: LuaChannel) -> None:
        self._channel = channel

    def submit(self, request: dict[str, Any], reserve: bool) -> tuple[int, list[str]]:
        """The job's id, and warnings for its user."""
        client = self._channel.client
        if client.host != locate()[0]:  # The request has the folder and environment of FLUX_URI's host.
            raise LwjError(f"FLUX_URI names another host than this handle; set it to {client.uri} to submit")
        reply = self._channel.call("job.add", submission(request, reserve=reserve), repeatable=True)
        return reply["first"], reply["warnings"]

    @plain_errors
    def outcome(self, job_id: int) -> tuple[int, dict[str, str]]:
        """The job's exit code so far, and the tasks that each message describes."""
        job = self._channel.call("job.info", {"id": job_id}, repeatable=True)
        groups = outcome.task_groups(job["exit_status"])
        return outcome.wreck_exit_code(job), {message: f"[{tasks}]" for tasks, message in groups}

    @plain_errors
    def ids(self, most: int | None, active_only: bool | None) -> list[int]:
        """Active jobs, newest first, then the latest ended ones, oldest first."""
        body = {"most": LARGEST_ID if most is None else int(most), "active_only": bool(active_only)}
        return [job["id"] for job in self._channel.call("job.recent", body, repeatable=True)]

    @plain_errors
    def follow(self, job_id: int, label: bool | None) -> dict[str, Any]:
        output = Output(Client(self._channel.client.uri), job_id, label=bool(label))
        return exported(output, "fileno", "pending", "poll", "take", "close")


class Output:
    """A job's output, as pieces for stdout and stderr, until the job has ended."""

    def __init__(self, client: Client, job_id: int, *, label: bool) -> None:
        self._client = client
        self._follower = Follower(client, job_id, attached=True)
        self._pieces: list[tuple[str, bytes]] = []
        self._may_have_more = True
        self._streams = Streams(
            lambda parts: self._pieces.append(("stdout", b"".join(parts))),
            lambda parts: self._pieces.append(("stderr", b"".join(parts))),
            ntasks=self._follower.job["ntasks"],
            label=label,
        )

    def fileno(self) -> int:
        return self._follower.fileno()

    def pending(self) -> bool:
        return self._may_have_more

    def poll(self) -> bool:
        self._may_have_more = self._follower.step(self._streams, 0)
        return self._may_have_more

    def take(self) -> tuple[list[tuple[str, bytes]], bool]:
        """The new pieces, each with the name of its stream, and whether they are the last."""
        pieces, self._pieces = self._pieces, []
        return pieces, self._follower.done

    def close(self) -> None:
        self._client.close()
