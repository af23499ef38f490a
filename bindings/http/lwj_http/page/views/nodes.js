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
      ${isScheduled && html`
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
  const holder = (id) =>
    jobs.has(id) ? html`<${JobLink} job=${jobs.get(id)} />` : html`<a href="/jobs/${id}">job ${id}</a>`;
  return html`
    <div class="gpu" role="group" aria-label="GPU ${gpu.name}">
      <header>
        <strong>GPU ${printable(gpu.name)}</strong>
        <span class="dim">${printable(gpu.model ?? "")}</span>
      </header>
      ${metersOf(gpu).map((meter) => html`<${Meter} ...${meter} />`)}
      <div class="holders">
        ${gpu.jobs.map(holder)}
        ${gpu.state === "free" && html`<span class="dim">free</span>`}
        ${warningsOf(gpu).map((warning) => html`<span class="warning">${printable(warning)}</span>`)}
      </div>
    </div>
  `;
}

/** Only a driver tells what is used and how busy it is. */
function metersOf({ booked, memory, used_memory: used, utilization }) {
  const ofMemory = (bytes) => `${size(bytes)} / ${size(memory)}`;
  const reserved = memory ? ofMemory(booked * memory) : percent(booked);
  const meters = [{ name: "Reserved", part: booked, whole: 1, text: reserved }];
  if (memory && used !== null) {
    const tone = booked && used > booked * memory ? "bad" : "good";
    meters.push({ name: "Used", part: used, whole: memory, text: ofMemory(used), tone });
  }
  if (utilization !== null) {
    meters.push({ name: "Busy", part: utilization, whole: 100, text: `${utilization}%`, tone: "good" });
  }
  return meters;
}

function warningsOf({ state, reason, idle_jobs: idle, foreign_process: foreign }) {
  const isUsual = ["free", "booked"].includes(state) && !reason;
  const warnings = isUsual ? [] : [[state, reason].filter(Boolean).join(": ")];
  if (foreign && !reason?.includes(foreign)) warnings.push(`in use by ${foreign}`);
  return [...warnings, ...idle.map((id) => `left idle by job ${id}`)];
}
