// One job: what it runs, what became of it, and its log.

import { Actions } from "../actions.js";
import { get } from "../api.js";
import * as format from "../format.js";
import { useLive } from "../live.js";
import { Badge, Card, Facts, Loaded, Table, html, useTitle } from "../widgets.js";
import { Log } from "./log.js";

const { NOTHING, count, duration, moment, printable, size } = format;

export default function Job({ id }) {
  const result = useLive(
    (known) =>
      Promise.all([get(`jobs/${id}`), get(`jobs/${id}/history`), known?.[2] ?? get(`jobs/${id}/command`)]),
    [id],
  );
  useTitle(`Job ${id}`);
  return html`
    <${Loaded} result=${result}>
      ${([job, history, command]) => html`
        <${Heading} job=${job} />
        <div class="columns">
          <div class="stack">
            <${Card} title="Command"><pre class="entry">${printable(lineOf(job, command))}</pre><//>
            <${Log} id=${job.id} status=${format.status(job)} file=${batchOutputOf(job)} />
            <${Attempts} attempts=${job.attempts} />
          </div>
          <div class="stack">
            ${job.params && html`<${Card} title="Parameters"><${Facts} facts=${parameters(job)} /><//>`}
            <${Card} title="Request"><${Facts} facts=${requestOf(job)} /><//>
            ${job.attempts.length > 0 && html`<${Card} title="Usage"><${Facts} facts=${usageOf(job)} /><//>`}
            <${History} events=${history} />
          </div>
        </div>
      `}
    <//>
  `;
}

function Heading({ job }) {
  const status = format.status(job);
  const notes = [...new Set([job.reason, ...(job.errors ?? [])].filter(Boolean))];
  if (job.code_changed) notes.push(`its code changed while it waited: ${job.changed_files?.join(", ")}`);
  if (job.notify_error) notes.push(`its notification failed: ${job.notify_error}`);
  return html`
    <div class="heading">
      <div>
        <h1>${format.title(job)}${" "}<span class="dim">${format.variant(job)}</span></h1>
        <div class="legend">
          <${Badge} word=${status} />
          <span>Job ${job.id}${job.exit_code !== null && `, exit code ${job.exit_code}`}</span>
          ${job.array && html`<a href="/sweeps/${job.array}">Its sweep</a>`}
          ${job.rerun_as && html`<a href="/jobs/${job.rerun_as}">Rerun as job ${job.rerun_as}</a>`}
        </div>
      </div>
      <${Actions}
        isOne
        selection=${{ ids: job.id }}
        subject="job ${job.id}"
        statuses=${[status]}
        priority=${job.priority}
      />
    </div>
    ${notes.map((note) => html`<p class="note ${job.exit_code ? "bad" : "pending"}">${printable(note)}</p>`)}
  `;
}

// What a job of `lwj slurm` really runs is only the preparation of its script.
function lineOf({ annotations }, command) {
  return annotations?.["slurm.command"] === undefined
    ? command.line
    : annotations["slurm.command"] || "A batch script from --wrap or standard input";
}

/** A batch script writes its output file itself. */
function batchOutputOf({ annotations, array }) {
  if (!annotations?.["slurm.batch-flag"]) return null;
  return annotations["slurm.output"] ?? (array ? "slurm-%A_%a.out" : "slurm-%j.out");
}

const parameters = (job) => Object.entries(job.params).map((pair) => pair.map(printable));

function requestOf(job) {
  const jobs = (ids) => ids && html`<a href="/jobs?ids=${ids}">${ids}</a>`;
  return [
    ["Folder", printable(job.cwd ?? "")],
    ["Commit", job.git_commit && `${job.git_commit.slice(0, 12)}${job.git_dirty ? ", with changes" : ""}`],
    ["Snapshot", printable(job.snapshot ?? "")],
    ["Tasks", count(job.ntasks)],
    ["Nodes", job.nnodes > 1 && count(job.nnodes)],
    ["Cores", count(job.ncores)],
    ["GPUs", format.gpus(job)],
    ["Memory", job.mem > 0 && size(job.mem)],
    ["Walltime", job.walltime > 0 && duration(job.walltime)],
    ["Priority", job.priority],
    ["Retries", job.retries > 0 && job.retries],
    ["After", jobs(job.after)],
    ["After any", jobs(job.after_any)],
    ["Engine", job.engine_id && `${job.on}, as ${printable(job.engine_id)}`],
  ];
}

function usageOf(job) {
  return [
    ["Run time", format.runtime(job)],
    ["CPU time", job.cpu_time !== null && duration(job.cpu_time)],
    ["Peak memory", job.peak_mem !== null && size(job.peak_mem)],
    ["GPU time", job.gpu_seconds > 0 && duration(job.gpu_seconds)],
    ["GPUs busy", job.gpu_utilization !== null && format.percent(job.gpu_utilization / 100)],
    ["Peak GPU memory", job.peak_gpu_mem > 0 && size(job.peak_gpu_mem)],
  ];
}

const list = (words) => printable([...new Set(words)].join(", ")) || NOTHING;
const ATTEMPT_COLUMNS = [
  { title: "No.", kind: "number", cell: (attempt) => attempt.attempt },
  { title: "Outcome", cell: (attempt) => html`<${Badge} word=${attempt.outcome ?? "running"} />` },
  { title: "Started", kind: "minor", cell: (attempt) => moment(attempt.starting_time) },
  { title: "Time", kind: "number", cell: (attempt) => duration(format.attemptTime(attempt)) },
  { title: "Hosts", kind: "wide", cell: (attempt) => list(attempt.hosts) },
  { title: "GPUs", cell: (attempt) => list(attempt.gpus) },
  { title: "Exit", kind: "number minor", cell: (attempt) => attempt.exit_code },
];

function Attempts({ attempts }) {
  if (!attempts.length) return null;
  return html`<${Card} title="Attempts"><${Table} columns=${ATTEMPT_COLUMNS} rows=${attempts} /><//>`;
}

function History({ events }) {
  const facts = events.map(({ time, event, detail }) => [
    moment(time),
    html`${event}${" "}<span class="dim">${printable(detail)}</span>`,
  ]);
  return html`<${Card} title="History"><${Facts} facts=${facts} /><//>`;
}
