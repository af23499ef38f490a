// What is coming: the sources of workers, the allocations that they have asked for, and workers on their way.

import { counted, duration, now, printable } from "../format.js";
import { Badge, Card, html } from "../widgets.js";

export function Workers({ listing }) {
  if (!listing) return null;
  const entries = [
    ...listing.sources.flatMap((source) => entriesOf(source, listing.workers)),
    // The others are nodes already.
    ...listing.workers.filter((worker) => worker.state === "joining"),
  ];
  if (!entries.length) return null;
  return html`
    <${Card} title="Workers">
      ${entries.map(
        ({ name, note, state, reason }) => html`
          <div class="entry">
            <div class="pair">
              <span>${printable(name)}${" "}<span class="dim">${note}</span></span>
              <${Badge} word=${state} />
            </div>
            ${reason && html`<span class="dim">${printable(reason)}</span>`}
          </div>
        `,
      )}
    <//>
  `;
}

function entriesOf(source, workers) {
  const present = workers.filter((worker) => worker.source === source.name).length;
  const most = (source.max ?? 1) * (source.size ?? 1);
  const coming = (source.allocations ?? []).filter((allocation) => allocation.state !== "running");
  return [
    { ...source, note: `${source.kind}, ${present} of ${counted(most, "worker")}` },
    ...coming.map((allocation) => ({
      ...allocation,
      name: `Allocation ${allocation.id ?? ""}`,
      note: `asked for ${duration(now() - allocation.asked_time)} ago`,
    })),
  ];
}
