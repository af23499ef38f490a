// The attempts that the timeline knows. After its first look, it asks only for those that have ended since.

import { get } from "../api.js";

const AT_FIRST = 1000;
const AT_EACH_UPDATE = 250;
const EARLIER = 2000;
const MOST_KEPT = 20_000;
const OVERLAP_SECONDS = 1; // An attempt's end is reported a little after it happens.

export const keyOf = (attempt) => `${attempt.id}.${attempt.attempt}`;

const merged = (...lists) => [...new Map(lists.flat().map((attempt) => [keyOf(attempt), attempt])).values()];

/**
 * A record has the broker's `time`, its `ranks`, and `attempts`. If `next` is set, those that ended before
 * that time may be missing.
 */
export async function update(known, wantsEarlier) {
  const record = await catchUp(known);
  if (!wantsEarlier || !record.next) return record;
  const page = await get("attempts", { until: record.next, limit: EARLIER });
  return combined(record, page, page.next);
}

async function catchUp(known) {
  if (!known) return get("attempts", { limit: AT_FIRST });
  const page = await get("attempts", { since: known.time - OVERLAP_SECONDS, limit: AT_EACH_UPDATE });
  if (page.next) return page; // Jobs end faster than they can be drawn.
  const told = new Set(page.attempts.map(keyOf));
  // A worker that was out of reach reports ends that lie further back.
  const hasMissedAnEnd = known.attempts.some((attempt) => !attempt.end_time && !told.has(keyOf(attempt)));
  if (hasMissedAnEnd || (page.attempts.length && known.attempts.length > MOST_KEPT)) return catchUp(null);
  return combined(page, known, known.next);
}

function combined(newer, older, next) {
  const ranks = new Map([...older.ranks, ...newer.ranks].map((rank) => [rank.rank, rank]));
  return {
    time: newer.time,
    ranks: [...ranks.values()],
    attempts: merged(older.attempts, newer.attempts),
    next,
  };
}
