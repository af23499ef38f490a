"""Routing, merging and lost ranks, on a tree that is simulated in one process."""

import runpy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwj.messages.launch import Abort, Completing, Ended, Fence, Revoked, Signal, Started
from lwj.messages.pmi import process_mapping
from lwj.messages.stdio import Output, Piece
from lwj_broker.overlay.pmi_client import ranks_on_node
from lwj_broker.overlay.topology import Topology

SimulatedTree = runpy.run_path(str(Path(__file__).parents[2] / "bench/tree_simulation.py"))["SimulatedTree"]


def ended(task, status=0, **more):
    return Ended(1, 1, {status: str(task)}, 2.0, 3.0, **more)


def cut(tree, child):
    parent = tree.overlays[child].topology.parent
    del tree.overlays[parent].links[child]
    tree.launchers[parent].lose(child, tree.memberships[parent].lose(child, "node", "it went silent"))
    tree.deliver()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.data(), st.integers(1, 40), st.integers(2, 5))
def test_a_message_reaches_exactly_its_ranks_from_anywhere(data, size, fanout):
    tree, reached = SimulatedTree(size, fanout), []
    for overlay in tree.overlays:
        overlay._handlers["note"] = lambda rank=overlay.rank: reached.append(rank)
    ranks = st.integers(0, size - 1)
    targets = data.draw(st.sets(ranks))
    tree.overlays[data.draw(ranks)].send(targets, "note")
    tree.deliver()
    assert sorted(reached) == sorted(targets)


def test_a_subtree_holds_every_descendant():
    assert Topology(0, 10, 2).subtree(1) == [1, 3, 4, 7, 8, 9]


@pytest.mark.parametrize(("size", "depth"), [(5, 1), (21, 2), (341, 4)])
def test_rank_0_hears_from_its_children_only_and_hops_follow_the_depth(size, depth):
    tree = SimulatedTree(size, 4).run_everywhere(1)
    assert (tree.frames_at_root, tree.hops, len(tree.heard)) == (3 * 4, 3 * depth, 2)


@pytest.mark.parametrize(("size", "waves"), [(5, 1), (21, 1), (85, 2), (341, 3)])
def test_output_is_merged_so_that_frames_at_rank_0_follow_the_depth(size, waves):
    tree = SimulatedTree(size, 4).print_everywhere(1)
    assert sorted(piece.rank for output in tree.heard for piece in output.pieces) == list(range(1, size))
    assert tree.frames_at_root == 2 * 4 * waves


def output(rank, size):
    return Output(1, 1, {}, (Piece(rank, rank, 1, 1, ((1, rank, bytes(size)),)),))


def test_bulk_output_does_not_wait_for_more():
    tree = SimulatedTree(7, 2)
    tree.listen(Output)
    tree.dispatch(1, [3, 4])
    tree.report([(3, output(3, 1 << 20)), (4, output(4, 1))])
    assert tree.heard == [output(3, 1 << 20), output(4, 1)]


def test_an_end_does_not_overtake_output():
    tree = SimulatedTree(7, 2)
    tree.listen(Output)
    tree.dispatch(1, [3, 4])
    tree.report([(3, output(3, 1)), (3, ended(0)), (4, ended(1))])
    assert [type(report) for report in tree.heard] == [Output, Ended]


def test_an_order_reaches_no_shell_on_the_way():
    tree = SimulatedTree(7, 2)
    tree.launchers[0].order([3, 6], Signal(1, 15))
    tree.deliver()
    assert [rank for rank, orders in enumerate(tree.orders) if orders] == [3, 6]


def test_the_end_waits_for_every_rank_and_takes_the_cause_from_the_one_that_failed():
    tree = SimulatedTree(7, 2)
    tree.dispatch(1, [0, 3, 4])
    tree.report([(0, Started(1, 1, 0.0, 1.0)), (0, ended(0, 9, cpu_time=1, peak_mem=5, reason="killed"))])
    tree.report([(3, Started(1, 1, 0.0, 1.0)), (3, ended(1, 9, cpu_time=2, peak_mem=7))])
    assert tree.heard == []
    tree.report([(4, Ended(1, 1, {}, 1.0, 1.0, failed=True, exit_code=127, reason="missing"))])
    assert tree.heard == [Ended(1, 1, {9: "0-1"}, 2.0, 3.0, 3.0, 7, True, 127, "missing")]


def test_each_fence_gathers_the_puts_of_all_ranks():
    tree = SimulatedTree(4, 2)
    tree.listen(Fence)
    tree.dispatch(1, [1, 2, 3])
    for word in "ab":
        tree.report((rank, Fence(1, 1, {f"{word}{rank}": "x"})) for rank in (1, 2, 3))
    assert [sorted(fence.puts) for fence in tree.heard] == [["a1", "a2", "a3"], ["b1", "b2", "b3"]]


def test_a_job_is_completing_once_no_rank_has_tasks():
    tree = SimulatedTree(2, 2)
    tree.listen(Completing)
    tree.dispatch(1, [0, 1])
    tree.report([(0, Completing(1, 1, 2.0, ended(0)))])
    assert tree.heard == []
    tree.report([(1, ended(1))])
    assert tree.heard == [Completing(1, 1, 2.0, ended(0))]


def test_a_lost_rank_aborts_its_job_which_ends_when_the_other_ranks_do():
    tree, losses = SimulatedTree(7, 2), []
    tree.listen(Abort)
    tree.memberships[0].on_loss = [lambda rank, reason: losses.append(rank)]
    tree.dispatch(1, [2, 3])
    tree.dispatch(2, [5])
    cut(tree, 1)
    assert (losses, tree.heard, set(tree.memberships[6].lost)) == ([1, 3, 4], [Abort(1, 1)], {1, 3, 4})
    tree.report([(2, ended(0, 9))])
    assert tree.heard[1].failed
    assert tree.heard[1].reason == "rank 1 on node was lost, and with it ranks 3-4: it went silent"


def test_a_start_request_that_crosses_the_loss_on_its_way_down_is_answered():
    tree = SimulatedTree(4, 2)
    cut(tree, 3)
    tree.dispatch(1, [3])
    assert [(type(report), report.failed) for report in tree.heard] == [(Ended, True)]


def test_a_start_request_comes_back_only_if_no_rank_has_started_it():
    tree = SimulatedTree(4, 2)
    tree.listen(Abort, Revoked)
    tree.dispatch(1, [2, 3])
    tree.dispatch(2, [3])
    tree.report([(3, Revoked(1, 1)), (3, Revoked(2, 1))])
    assert tree.heard == [Abort(1, 1), Revoked(2, 1)]
    tree.report([(2, ended(0, 15))])
    assert tree.heard[2].failed


def test_a_job_that_a_leaving_rank_gives_back_is_lost_for_that_reason():
    tree = SimulatedTree(3, 2)
    tree.listen(Abort)
    tree.launchers[0].why_leaving = {2: "worker box has left: it got SIGTERM"}.get
    tree.dispatch(1, [1, 2])
    tree.report([(2, Revoked(1, 1)), (1, ended(0, 15))])
    assert (tree.heard[-1].lost, tree.heard[-1].reason) == (True, "worker box has left: it got SIGTERM")


def test_a_fence_that_an_ended_rank_will_never_reach_aborts_the_job():
    tree = SimulatedTree(2, 2)
    tree.listen(Abort, Fence)
    tree.dispatch(1, [0, 1])
    tree.report([(0, Fence(1, 1, {})), (1, ended(1))])
    assert tree.heard == [Abort(1, 1, "the tasks of one rank ended while others wait for them in PMI")]


@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        (process_mapping([1, 3]), [1, 2, 3]),
        ("(vector,(0,2,1))", [1, 3]),
        ("(vector,(0,1,1))", [0, 1, 2, 3]),
        ("", [1]),
    ],
)
def test_neighbours_follow_the_process_mapping(mapping, expected):
    assert ranks_on_node(mapping, 1, 4) == expected
