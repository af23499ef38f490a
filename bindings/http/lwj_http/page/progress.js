// How far an array has come, for the overview and for its own page.

import { withQuery } from "./api.js";
import { FAILURES, count, duration, moment, now, sum } from "./format.js";
import { Bar, html } from "./widgets.js";

export const idsOf = (array) => `${array.first}-${array.last}`;

/** [status, tone, number of jobs]. */
function partsOf(array) {
  return [
    ["succeeded", "good", array.succeeded],
    ["failed", "bad", sum(FAILURES.map((outcome) => array[outcome]))],
    ["cancelled", "neutral", array.cancelled],
    ["preempted", "pending", array.preempted],
    ["running", "active", array.running],
    ["waiting", "track", array.waiting],
  ].filter(([, , number]) => number > 0);
}

/** Only the first waiting job is known to be held or not, so the others may be either. */
export function statusesOf(array) {
  return partsOf(array).flatMap(([status]) => (status === "waiting" ? ["waiting", "held"] : status));
}

function outlook({ running, waiting, seconds_left: left }) {
  if (left !== null)
    return `about ${duration(Math.max(1, Math.round(left)))} left, until ${moment(now() + left)}`;
  if (running) return "no estimate until a job has succeeded";
  return waiting ? "none is running" : "ended";
}

export function Progress({ array }) {
  const total = array.last - array.first + 1;
  const parts = partsOf(array);
  const ended = `${count(total - array.running - array.waiting)} of ${count(total)} ended`;
  return html`
    <div class="progress">
      <${Bar} parts=${parts.map(([, ...part]) => part)} whole=${total} label=${ended} />
      <div class="legend">
        ${parts.map(
          ([status, tone, number]) => html`
            <a class="key ${tone}" href=${withQuery("/jobs", { ids: idsOf(array), state: status })}>
              ${count(number)} ${status}
            </a>
          `,
        )}
        ${array.rerun > 0 && html`<span>${count(array.rerun)} rerun since</span>`}
        <span class="outlook">${outlook(array)}</span>
      </div>
    </div>
  `;
}
