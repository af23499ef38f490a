"""What the jobs of one shell share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from lwj.messages.launch import Configure
from lwj.messages.packing import Message
from lwj.resource.inventory import Inventory
from lwj_shell.gpu_locks import GpuLocks
from lwj_shell.loop import Loop
from lwj_shell.mpi.channels import PmiChannels
from lwj_shell.starting.submission import Submissions
from lwj_shell.stdio import ShellStdio
from lwj_shell.tracking.children import Children
from lwj_shell.tracking.group import ProcessGroup
from lwj_shell.tracking.orphans import Orphans
from lwj_shell.tracking.sampler import Sampler
from lwj_shell.tracking.tags import Tags

if TYPE_CHECKING:
    from pathlib import Path


class NodeContext:
    def __init__(
        self,
        loop: Loop,
        children: Children,
        report: Callable[[Message], None],
        jobs: Mapping[int, ProcessGroup],
        configuration: Configure,
        inventory: Inventory,
    ) -> None:
        self.loop = loop
        self.children = children
        self.report = report
        self.jobs = jobs
        self.cpus = os.sched_getaffinity(0)
        self.tags = Tags(is_helper=bool(configuration.helper_journal))
        self.gpu_locks = GpuLocks()
        self.orphans = Orphans(loop, children, self.jobs, self.tags.own, configuration.uri)
        self.sampler = Sampler(loop, self.jobs, self.orphans)
        self.channels = PmiChannels(loop)
        self.stdio = ShellStdio(loop, configuration.rank, configuration.state_dir, report)
        self.configure(configuration, inventory)

    @cached_property
    def delegated_cgroup(self) -> Path | None:
        from lwj_shell.tracking import cgroup  # Only jobs with a memory limit pay for this.

        return cgroup.delegated()

    def configure(self, configuration: Configure, inventory: Inventory) -> None:
        """Take a new broker's settings."""
        self.configuration = configuration
        self.inventory = inventory
        self.has_real_gpus = inventory.has_real_gpus
        self.submissions = Submissions(configuration.uri, inventory)
