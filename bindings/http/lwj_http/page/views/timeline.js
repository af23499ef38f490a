// Which job held which GPU when, and what sat idle.

import { useMemo, useRef } from "preact/hooks";
import { adjust } from "../address.js";
import * as format from "../format.js";
import { refresh, useLive } from "../live.js";
import { update } from "../timeline/attempts.js";
import { Chart } from "../timeline/chart.js";
import { lanesOf } from "../timeline/lanes.js";
import { Empty, Loaded, Select, html, useTitle } from "../widgets.js";

const MOST_LANES = 128;
const SHORTEST_SECONDS = 0.05;
const LONGEST_SECONDS = 10 * 365 * 86400;

export default function Timeline({ query }) {
  useTitle("Timeline");
  const wantsEarlier = useRef(false);

  function load(known) {
    const wanted = wantsEarlier.current;
    wantsEarlier.current = false;
    return update(known, wanted);
  }

  function loadEarlier() {
    wantsEarlier.current = true;
    refresh();
  }

  return html`
    <${Loaded} result=${useLive(load, [])}>
      ${(record) =>
        record.attempts.length || record.next
          ? html`<${Picture} record=${record} query=${query} loadEarlier=${loadEarlier} />`
          : html`
              <h1>Timeline</h1>
              <div class="card">
                <${Empty} title="Nothing has run yet">Each GPU gets a lane here, and each attempt a bar.<//>
              </div>
            `}
    <//>
  `;
}

/** The address gives the span's `length` and its end, `to`. By default it is all that is known, up to now. */
function spanOf(record, query) {
  const first =
    record.next ?? record.attempts.reduce((least, each) => Math.min(least, each.start_time), Infinity);
  const to = Number(query.to) || record.time;
  const length = Number(query.length) || to - first;
  return { from: to - Math.min(Math.max(length, SHORTEST_SECONDS), LONGEST_SECONDS), to };
}

const nodeChoice = (rank) => [rank.rank, `${rank.rank}: ${format.nodeName(rank)}`];

function Picture({ record, query, loadEarlier }) {
  const nodes = record.ranks.filter((rank) => rank.state !== "standby");
  const ranks = nodes.filter((rank) => [undefined, String(rank.rank)].includes(query.rank));
  const hasGpus = ranks.some((rank) => rank.gpus.length);
  const kind = hasGpus && query.lanes !== "cores" ? "gpus" : "cores";
  const lanes = useMemo(() => lanesOf(record, ranks, kind), [record, query.rank, kind]);
  const span = spanOf(record, query);

  /** A span that reaches the present goes on following it. */
  function show({ from, to }) {
    adjust({ length: (to - from).toFixed(3), to: to < record.time ? to.toFixed(3) : null });
  }

  const length = span.to - span.from;
  const pan = (share) => show({ from: span.from + share * length, to: span.to + share * length });
  function zoom(factor) {
    const to = query.to ? span.to + ((factor - 1) * length) / 2 : span.to;
    show({ from: to - factor * length, to });
  }
  const moves = [
    { label: "Earlier", sign: "←", keys: ["ArrowLeft"], act: () => pan(-0.5) },
    { label: "Later", sign: "→", keys: ["ArrowRight"], act: () => pan(0.5) },
    { label: "Zoom out", sign: "−", keys: ["-"], act: () => zoom(2) },
    { label: "Zoom in", sign: "+", keys: ["+", "="], act: () => zoom(0.5) },
    { label: "Show all", sign: "All", keys: ["0"], act: () => adjust({ length: null, to: null }) },
  ];

  function pressKey(key) {
    const move = moves.find(({ keys }) => keys.includes(key));
    move?.act();
    return Boolean(move);
  }

  return html`
    <div class="heading">
      <h1>Timeline</h1>
      <div class="toolbar">
        ${nodes.length > 1 && html`
          <${Select}
            label="Node"
            value=${query.rank ?? ""}
            choices=${[["", "all"], ...nodes.map(nodeChoice)]}
            onChoose=${(rank) => adjust({ rank })}
          />
        `}
        ${hasGpus && html`
          <${Select}
            label="Lanes"
            value=${kind}
            choices=${[
              ["gpus", "GPUs"],
              ["cores", "cores"],
            ]}
            onChoose=${(chosen) => adjust({ lanes: chosen })}
          />
        `}
        ${moves.map(
          ({ label, sign, act }) => html`
            <button aria-label=${label} title=${label} onClick=${act}>${sign}</button>
          `,
        )}
      </div>
    </div>
    <div class="card">
      <div class="entry legend">
        <span class="key idle">idle</span>
        <span class="key bad">failed</span>
        <span class="key neutral">cancelled or preempted</span>
        <span class="outlook">
          ${format.duration(length)} until ${query.to ? format.moment(span.to) : "now"}
        </span>
      </div>
      <${Chart}
        lanes=${lanes.slice(0, MOST_LANES)}
        span=${span}
        hasNodes=${ranks.length > 1}
        onZoom=${show}
        onKey=${pressKey}
      />
    </div>
    ${lanes.length > MOST_LANES &&
      html`<p class="dim">Only the first ${MOST_LANES} lanes are shown. Choose a node to see others.</p>`}
    ${record.next && html`
      <div class="toolbar">
        <span class="dim">Jobs that ended before ${format.moment(record.next)} are not loaded.</span>
        <button onClick=${loadEarlier}>Load earlier jobs</button>
      </div>
    `}
  `;
}
