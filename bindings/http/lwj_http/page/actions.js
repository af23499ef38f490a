// Steering jobs: a button for each action that applies to a selection.

import { useState } from "preact/hooks";
import { post, withQuery } from "./api.js";
import { ask, complain, tell } from "./dialogs.js";
import { FAILURES, counted } from "./format.js";
import { connection, refresh } from "./live.js";
import { useStore } from "./store.js";
import { html } from "./widgets.js";

const OPEN = ["waiting", "held", "running"];
const ENDED = ["succeeded", "cancelled", "preempted", ...FAILURES];

const ACTIONS = [
  { label: "Hold", statuses: ["waiting"], route: "hold", done: "Held" },
  { label: "Release", statuses: ["held"], route: "release", done: "Released" },
  {
    label: "Priority",
    statuses: OPEN,
    route: "update",
    done: "Set the priority of",
    question: ({ subject, priority = 0 }) => ({
      title: `Priority of ${subject}`,
      text: "Jobs with a higher priority start first.",
      fields: html`<input name="priority" type="number" aria-label="Priority" value=${priority} required />`,
      yes: "Set",
    }),
    body: (answer) => ({ priority: Number(answer.priority) }),
  },
  {
    label: "Requeue",
    statuses: ["running"],
    route: "requeue",
    done: "Requeued",
    question: ({ subject }) => ({
      title: `Requeue ${subject}?`,
      text: "Whatever runs is stopped, and starts again from its beginning.",
      yes: "Yes, requeue",
      isDestructive: true,
    }),
  },
  {
    label: "Rerun failed",
    statuses: FAILURES,
    isForOne: false,
    route: "rerun",
    body: () => ({ failed: true }),
  },
  { label: "Rerun", statuses: ENDED, isForOne: true, route: "rerun" },
  {
    label: "Cancel",
    statuses: OPEN,
    route: "cancel",
    done: "Cancelled",
    question: ({ subject }) => ({
      title: `Cancel ${subject}?`,
      text: "Whatever runs is stopped, and whatever waits will not start.",
      yes: "Yes, cancel",
      isDestructive: true,
    }),
  },
];

export const ANY_STATUS = [...OPEN, ...ENDED];

export function useCanAct() {
  return !useStore(connection).instance.read_only;
}

/**
 * `selection` is as the REST API takes it, `subject` is the same in words, and `statuses` are those that its
 * jobs have. `isOne` says that it is a single job.
 */
export function Actions({ isOne = false, onDone, ...target }) {
  const [isBusy, setBusy] = useState(false);
  if (!useCanAct()) return null;

  async function perform(action) {
    if (isBusy) return;
    const answer = action.question ? await ask(action.question(target)) : {};
    if (!answer) return;
    setBusy(true);
    try {
      const reply = await post(`actions/${action.route}`, { ...target.selection, ...action.body?.(answer) });
      tell(action.done ? `${action.done} ${counted(reply.count, "job")}` : describeReruns(reply.ids));
      onDone?.();
    } catch (error) {
      complain(error);
    }
    setBusy(false);
    refresh();
  }

  const applies = ({ statuses, isForOne = isOne }) =>
    isForOne === isOne && statuses.some((status) => target.statuses.includes(status));
  return html`
    <div class="toolbar" role="group" aria-label="Actions" aria-busy=${isBusy}>
      ${ACTIONS.filter(applies).map(
        (action) =>
          html`<button key=${action.label} onClick=${() => perform(action)}>${action.label}</button>`,
      )}
    </div>
  `;
}

function describeReruns(ids) {
  if (!ids) return "Nothing is left to run again";
  const href = /^\d+$/.test(ids) ? `/jobs/${ids}` : withQuery("/jobs", { ids });
  return html`Queued again as <a href=${href}>${ids}</a>`;
}
