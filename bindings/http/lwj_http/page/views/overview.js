// Is my work running, and are the GPUs busy?

import { get } from "../api.js";
import * as format from "../format.js";
import { useLive } from "../live.js";
import { Progress, idsOf } from "../progress.js";
import { Badge, Card, Empty, JobLink, Loaded, Table, html, useTitle } from "../widgets.js";
import { Nodes } from "./nodes.js";
import { Workers } from "./workers.js";

const { count, sum } = format;
const SHOWN = 8; // Of the jobs that run, and of the submissions that have ended.

export default function Overview() {
  const result = useLive(() => get("overview"), []);
  const counts = result.data?.counts;
  useTitle(counts ? `${count(counts.running)} running, ${count(counts.waiting)} waiting` : "Overview");
  return html`
    <h1 class="unseen">Overview</h1>
    <${Loaded} result=${result}>
      ${(seen) => html`
        <${Totals} counts=${seen.counts} ranks=${seen.resources.ranks} />
        <div class="columns">
          <div class="stack"><${Work} ...${seen} /></div>
          <div class="stack">
            <${Nodes} resources=${seen.resources} running=${seen.running} />
            <${Workers} listing=${seen.workers} />
          </div>
        </div>
      `}
    <//>
  `;
}

function Totals({ counts, ranks }) {
  const tiles = [
    ["/jobs?state=running", "Running", counts.running],
    ["/jobs?state=waiting", "Waiting", counts.waiting],
    ["/jobs?sort=-end_time", "Ended", counts.ended],
    ["/timeline", ...reservedOf(ranks)],
  ];
  return html`
    <div class="tiles">
      ${tiles.map(
        ([href, name, number, rest]) => html`
          <a class="card tile" href=${href}>
            <span>${name}</span>
            <strong>${count(number)} <small>${rest}</small></strong>
          </a>
        `,
      )}
    </div>
  `;
}

function reservedOf(ranks) {
  const total = (things, name) => sum(things.map((thing) => thing[name]));
  const gpus = ranks.flatMap((rank) => rank.gpus);
  if (!gpus.length) {
    const cores = total(ranks, "cores");
    return ["Cores reserved", cores - total(ranks, "free_cores"), `of ${count(cores)}`];
  }
  const measured = gpus.filter((gpu) => gpu.utilization !== null);
  const mean = Math.round(total(measured, "utilization") / measured.length);
  const busy = measured.length ? `, ${mean}% busy` : "";
  return ["GPUs reserved", total(gpus, "booked"), `of ${count(gpus.length)}${busy}`];
}

function Work({ counts, running, submissions, more }) {
  if (!submissions.length) {
    return html`
      <div class="card">
        <${Empty} title="No jobs yet">
          Queue one with <code>lwj submit -g 1 python train.py</code>, and it will appear here.
        <//>
      </div>
    `;
  }
  const hasEnded = ({ job }) => Boolean(job.outcome); // An array's job is one that is open, if any is.
  const ended = submissions.filter(hasEnded).slice(-SHOWN).reverse();
  const sweeps = [...submissions.filter((row) => !hasEnded(row)), ...ended].filter((row) => row.array);
  const waiting = submissions.filter(({ job }) => format.WAITING.includes(job.state));
  return html`
    <${Sweeps} rows=${sweeps} />
    <${Jobs}
      title="Running"
      jobs=${running.slice(0, SHOWN)}
      aside=${counts.running > SHOWN && html`<a href="/jobs?state=running">All ${count(counts.running)}</a>`}
    />
    <${Waiting} rows=${waiting} aside=${more && html`<a href="/jobs?state=waiting">All waiting jobs</a>`} />
    <${Jobs}
      title="Ended"
      jobs=${ended.filter((row) => !row.array).map((row) => row.job)}
      aside=${html`<a href="/jobs">All jobs</a>`}
    />
  `;
}

function Sweeps({ rows }) {
  if (!rows.length) return null;
  return html`
    <${Card} title="Sweeps">
      ${rows.map(
        ({ job, array }) => html`
          <div class="entry" key=${array.first}>
            <a class="job-link" href="/sweeps/${array.first}">
              ${format.title(job)}${" "}<span class="dim">${idsOf(array)}</span>
            </a>
            <${Progress} array=${array} />
          </div>
        `,
      )}
    <//>
  `;
}

const JOB_COLUMNS = [
  { title: "ID", kind: "number", cell: (job) => job.id },
  { title: "Job", kind: "wide", cell: (job) => html`<${JobLink} job=${job} />` },
  { title: "State", cell: (job) => html`<${Badge} word=${format.status(job)} />` },
  { title: "GPUs", kind: "number minor", cell: format.gpus },
  { title: "Time", kind: "number", cell: format.runtime },
];

function Jobs({ title, jobs, aside }) {
  if (!jobs.length) return null;
  return html`
    <${Card} title=${title} aside=${aside}>
      <${Table} columns=${JOB_COLUMNS} rows=${jobs} keyOf=${(job) => job.id} />
    <//>
  `;
}

function Waiting({ rows, aside }) {
  if (!rows.length) return null;
  const link = ({ job, array }) =>
    array
      ? html`
          <a class="job-link" href="/sweeps/${array.first}">
            ${format.title(job)}${" "}<span class="dim">${format.counted(array.waiting, "job")}</span>
          </a>
        `
      : html`<${JobLink} job=${job} />`;
  return html`
    <${Card} title="Waiting" aside=${aside}>
      ${rows.map(
        (row) => html`
          <div class="entry pair" key=${row.array?.first ?? row.job.id}>
            ${link(row)}
            <span class="dim">${format.printable(row.job.reason ?? "about to start")}</span>
          </div>
        `,
      )}
    <//>
  `;
}
