// A lane for each GPU or core, with a bar for each attempt that held it.

import { nodeName, printable } from "../format.js";

const TOLERANCE = 1e-6;

/** The names of a rank's units, and which share of each an attempt had there. */
const KINDS = {
  gpus: { names: (rank) => rank.gpus.map((gpu) => `GPU ${printable(gpu.name)}`), share: "gpu_share" },
  cores: {
    names: (rank) => Array.from({ length: rank.cores }, (_, core) => `core ${core}`),
    share: "core_share",
  },
};

/**
 * A lane has a `name`, a `node`, its `bars` in order, and the `start` and `end` of the time in which it is
 * known to have been on offer. A bar has an `attempt`, a `start`, an `end`, and its `top` and `share` of the
 * lane's height.
 */
export function lanesOf(record, ranks, kind) {
  const attempts = record.attempts.toSorted((one, other) => one.start_time - other.start_time);
  const first = record.next ?? attempts[0]?.start_time;
  const byRank = new Map();
  for (const rank of ranks) {
    const stay = { start: Math.max(first, rank.joined_time ?? 0), end: rank.left_time ?? record.time };
    const lanes = KINDS[kind].names(rank).map((name) => ({ name, node: nodeName(rank), ...stay, bars: [] }));
    byRank.set(rank.rank, lanes);
  }
  for (const attempt of attempts) {
    const span = { attempt, start: attempt.start_time, end: attempt.end_time ?? record.time };
    for (const node of attempt.nodes) {
      const share = node[KINDS[kind].share];
      for (const index of node[kind]) byRank.get(node.rank)?.[index]?.bars.push({ ...span, share });
    }
  }
  const lanes = [...byRank.values()].flat();
  for (const lane of lanes) stack(lane.bars);
  return lanes;
}

/** Give each bar the first free stretch of the lane's height. */
function stack(bars) {
  let present = [];
  for (const bar of bars) {
    present = present.filter((other) => other.end > bar.start).sort((one, other) => one.top - other.top);
    let top = 0;
    for (const other of present) {
      if (other.top - top >= bar.share - TOLERANCE) break;
      top = Math.max(top, other.top + other.share);
    }
    bar.top = Math.min(top, 1 - bar.share);
    present.push(bar);
  }
}

/** The share of the time from `from` to `to` for which no job held the lane, or null if none is known. */
export function idleShare(lane, { from, to }) {
  const [start, end] = [Math.max(from, lane.start), Math.min(to, lane.end)];
  if (!(start < end)) return null;
  let held = 0;
  for (const bar of lane.bars)
    held += bar.share * Math.max(0, Math.min(bar.end, end) - Math.max(bar.start, start));
  return Math.max(0, 1 - held / (end - start));
}
