// Each node and its GPUs: who holds them, and what is reserved against what is used.

import { useState } from "preact/hooks";
import * as format from "../format.js";
import { Badge, Card, JobLink, Meter, html } from "../widgets.js";

const { count, percent, printable, size } = format;
const SHOWN_AT_FIRST = 16;

export function Nodes({ resources, running }) {
  const [showsAll, setShowsAll] = useState(false);
  const jobs = new Map(running.map((job) => [job.id, job]));
  const lost = resources.lost.map((rank) => ({ ...rank, state: "lost", gpus: [] }));
  const ranks = [...lost, ...resources.ranks, ...resources.unavailable];
  const shown = showsAll ? ranks : ranks.slice(0, SHOWN_AT_FIRST);
  return html`
    ${shown.map((rank) => html`<${Node} key=${rank.rank} rank=${rank} jobs=${jobs} />`)}
    ${shown.length < ranks.length &&
    html`<button onClick=${() => setShowsAll(true)}>Show all ${count(ranks.length)} nodes</button>`}
  `;
}

function Node({ rank, jobs }) {
  const isScheduled = !["lost", "standby", "unreachable", "left"].includes(rank.state);
  const [cores, mem] = [rank.cores - rank.free_cores, rank.mem - rank.free_mem];
  const aside = html`
    <span class="dim">
      rank ${rank.rank}${rank.end_time && `, ${format.duration(rank.end_time - format.now())} left`}
    </span>
    ${rank.state !== "up" && html`<${Badge} word=${rank.state} />`}
  `;
  return html`
    <${Card} title=${format.nodeName(rank)} aside=${aside}>
      ${rank.reason && html`<p class="entry dim">${printable(rank.reason)}</p>`}
      ${isScheduled &&
      html`
        <div class="entry">
          <${Meter} name="Cores" part=${cores} whole=${rank.cores} text="${count(cores)} / ${rank.cores}" />
          <${Meter} name="Memory" part=${mem} whole=${rank.mem} text="${size(mem)} / ${size(rank.mem)}" />
        </div>
        <div class="gpus">${rank.gpus.map((gpu) => html`<${Gpu} gpu=${gpu} jobs=${jobs} />`)}</div>
      `}
    <//>
  `;
}

function Gpu({ gpu, jobs }) {
  const { booked, memory, used_memory: used } = gpu;
  const utilisation = gpu.utilisation ?? null;
  const holder = (id) =>
    jobs.has(id) ? html`<${JobLink} job=${jobs.get(id)} />` : html`<a href="/jobs/${id}">job ${id}</a>`;
  const reserved = memory ? `${size(booked * memory)} / ${size(memory)}` : percent(booked);
  return html`
    <div class="gpu" role="group" aria-label="GPU ${gpu.name}">
      <header>
        <strong>GPU ${printable(gpu.name)}</strong>
        <span class="dim">${printable(gpu.model ?? "")}</span>
      </header>
      <${Meter} name="Reserved" part=${booked} whole=${1} text=${reserved} />
      ${used !== null &&
      memory &&
      html`
        <${Meter}
          name="Used"
          part=${used}
          whole=${memory}
          text="${size(used)} / ${size(memory)}"
          tone=${booked && used > booked * memory ? "bad" : "good"}
        />
      `}
      ${utilisation !== null &&
      html`<${Meter} name="Busy" part=${utilisation} whole=${1} text=${percent(utilisation)} tone="good" />`}
      <div class="holders">
        ${gpu.jobs.map(holder)}
        ${gpu.state !== "booked" &&
        html`<span class=${gpu.state === "free" ? "dim" : "warning"}>
          ${gpu.state}${gpu.reason && `: ${printable(gpu.reason)}`}
        </span>`}
      </div>
    </div>
  `;
}
