"""Hydra's own suites for launchers, as its wheel has them."""

import pytest
from hydra.test_utils import launcher_common_tests as suites

import lwj

LOGGING = ["hydra/job_logging=hydra_debug", "hydra/job_logging=disabled"]
REFUSED = ("test_not_sweeping_hydra_overrides", "test_sweep_1_job_strict_and_bad_key")  # Before any launch.
GPU = "hydra.launcher.gpus_per_task=1"


@pytest.fixture(autouse=True)
def each_run_was_a_job_with_a_gpu(request):
    before = len(lwj.jobs())
    yield
    jobs = [job.info() for job in lwj.jobs()[before:]]
    assert bool(jobs) != (request.node.originalname in REFUSED)
    assert all(job["array"] and job["ngpus"] == 1 and len(job["attempts"][0]["gpus"]) == 1 for job in jobs)


@pytest.mark.parametrize(("launcher_name", "overrides"), [("lwj", [GPU])])
class TestLauncher(suites.LauncherTestSuite):
    pass


@pytest.mark.parametrize(("launcher_name", "overrides"), [("lwj", [GPU, "hydra.sweeper.max_batch_size=2"])])
class TestBatches(suites.BatchedSweeperTestSuite):
    pass


@pytest.mark.parametrize(
    ("task_launcher_cfg", "extra_flags"), [({}, ["-m", *LOGGING, "hydra/launcher=lwj", GPU])]
)
class TestIntegration(suites.IntegrationTestSuite):
    pass
