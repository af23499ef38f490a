"""The sums and the picture of `lwj timeline`, from made-up listings."""

from xml.etree import ElementTree

import pytest

from lwj.job.views import listing
from lwj_cmd.timeline import drawing
from lwj_cmd.timeline.allocations import CORE, GPU, Timeline

EPOCH = 1_700_000_000


def rank(number=0, cores=2, gpus=2):
    devices = [{"name": str(index)} for index in range(gpus)]
    return {"rank": number, "cores": cores, "gpus": devices}


def job(job_id, start, end, core="0", gpu="0", on=0, **more):
    node_allocation = {"rank": on, "children": {CORE: core, GPU: gpu}}
    times = {"starting_time": EPOCH + start, "end_time": end and EPOCH + end}
    attempt = {"R_lite": [node_allocation], "exit_code": more.get("exit_code"), **times}
    sizes = {"ntasks": 1, "ncores": 1, "ngpus": 1}
    return listing({"id": job_id, "cmdline": ["x"], "attempts": [attempt], **sizes, **more})


def timeline(*jobs, ranks=None, since=0):
    return Timeline(ranks or [rank()], jobs, EPOCH + since, EPOCH + 100)


def idle(line, kind):
    return [round(line.idle([lane]), 3) for lane in line.lanes[kind]]


def bars(line):
    svg = ElementTree.fromstring(drawing.draw(line))
    return [element for element in svg if element.find("{*}title") is not None]


def test_idle_time_counts_shares_and_a_job_that_still_runs():
    line = timeline(job(1, 0, 50, exit_code=1), job(2, 0, None, core="1", gpu="1", ngpus=0.25))
    assert (idle(line, GPU), idle(line, CORE)) == ([0.5, 0.75], [0.5, 0])
    assert line.summary() == "2 jobs in 1m40s, 1 failed; 2 GPUs 62% idle; 2 cores 25% idle"


def test_unscheduled_jobs_that_overlap_count_once():
    assert idle(timeline(job(1, 0, 50), job(2, 0, 50), job(3, 75, 100)), GPU) == [0.25, 1]


def test_since_cuts_jobs_short_or_leaves_them_out():
    line = timeline(job(1, 0, 10), job(2, 10, 80), since=60)
    assert [(run.id, run.end - run.start) for run in line.runs] == [(2, 20)]


def test_lost_ranks_placeholders_and_jobs_inside_jobs_hold_nothing():
    line = timeline(job(1, 0, 10, on=7), job(2, 0, 10, gpu="5"), job(3, 0, 10, inside=2))
    assert (idle(line, GPU), idle(line, CORE)) == ([1, 1], [0, 1])


def test_shares_of_a_gpu_are_stacked():
    line = timeline(*(job(n, 0, 10, ngpus=0.5, ncores=0.5) for n in (1, 2)), job(3, 10, 20, ngpus=0.5))
    lower, upper, later = ((float(bar.get("y")), float(bar.get("height"))) for bar in bars(line)[:3])
    assert sum(upper) == pytest.approx(lower[0])
    assert later == lower


def test_a_job_of_no_length_can_be_drawn():
    assert "1 job in 0s" in drawing.draw(timeline(job(1, 5, 5)))


def test_many_short_jobs_merge_and_a_long_one_keeps_its_bar():
    short = (job(n, n / 200, n / 200 + 0.0025) for n in range(20_000))
    line = timeline(*short, job(20_000, 0, 100, core="1", gpu="1"))
    assert idle(line, GPU) == [0.5, 0]
    assert len(bars(line)) == 2
    assert len(drawing.draw(line)) < 20_000


def test_a_large_instance_has_a_lane_for_each_rank():
    line = timeline(job(1, 0, 10, core="0-47", ncores=48), ranks=[rank(n, cores=96) for n in range(4)])
    assert idle(line, CORE) == [0.5, 1, 1, 1]
    assert [lane.label for lane in line.lanes[GPU]][:3] == ["GPU 0/0", "GPU 0/1", "GPU 1/0"]


def worker(number, joined, left=None, **sizes):
    times = {"joined_time": EPOCH + joined, "left_time": left and EPOCH + left}
    return rank(number, **sizes) | {"name": f"gpu-node-{number:04}", **times}


def test_a_worker_is_idle_only_during_its_stay_and_a_login_node_never():
    ranks = [rank() | {"state": "standby"}, worker(1, -50, -10), worker(2, 0, 40), worker(3, 80)]
    line = timeline(job(1, 0, 20, on=2), job(2, 80, 100, on=3), ranks=ranks)
    assert [lane.label for lane in line.lanes[GPU]][::2] == ["GPU gpu-node-0002/0", "GPU gpu-node-0003/0"]
    assert idle(line, GPU) == [0.5, 1, 0, 1]
    assert "-0003/1<" in drawing.draw(line)


def test_each_of_200_workers_has_one_lane_of_a_kind():
    ranks = [worker(number, 0, cores=64, gpus=8) for number in range(1, 201)]
    line = timeline(*(job(number, 0, 100, on=number) for number in range(1, 201)), ranks=ranks)
    assert [lane.label for lane in line.lanes[GPU]] == [each["name"] for each in ranks]
    assert set(idle(line, GPU)) == {0.875}
    assert len(drawing.draw(line)) < 200_000
