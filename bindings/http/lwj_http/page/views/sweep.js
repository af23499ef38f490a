// An array of jobs: its progress, and its results as a plot and a table.

import { Actions } from "../actions.js";
import { changed } from "../address.js";
import { download, get } from "../api.js";
import { complain } from "../dialogs.js";
import * as format from "../format.js";
import { useLive } from "../live.js";
import { Progress, idsOf, statusesOf } from "../progress.js";
import { Badge, Card, Empty, Loaded, Table, html, useTitle } from "../widgets.js";
import { Plot } from "./plot.js";

const PAGE = 100;
const LARGE = 500;
const LONG_REST = 100; // Reading the results of a large sweep must not slow the jobs that still run.

export default function Sweep({ id, query }) {
  const result = useLive(() => get(`jobs/${id}/submission`), [id]);
  useTitle(result.data ? format.title(result.data.job) : "Sweep");
  return html`
    <${Loaded} result=${result}>
      ${({ job, array }) =>
        array
          ? html`<${Heading} job=${job} array=${array} /><${Results} array=${array} query=${query} />`
          : html`<${Empty} title="This job is in no sweep"><a href="/jobs/${id}">Show job ${id}</a><//>`}
    <//>
  `;
}

function Heading({ job, array }) {
  const ids = idsOf(array);
  return html`
    <div class="heading">
      <div>
        <h1>${format.title(job)}</h1>
        <a href="/jobs?ids=${ids}">Jobs ${ids}</a>
      </div>
      <${Actions}
        selection=${{ ids }}
        subject="jobs ${ids}"
        statuses=${statusesOf(array)}
        priority=${job.priority}
      />
    </div>
    <div class="card entry">
      <${Progress} array=${array} />
      ${array.waiting > 0 && job.reason && html`<p class="dim">Waiting: ${format.printable(job.reason)}</p>`}
    </div>
  `;
}

function Results({ array, query }) {
  const asked = { ids: idsOf(array), sort: query.sort };
  const hasEnded = !array.running && !array.waiting; // The last results are worth having at once.
  const rest = array.last - array.first > LARGE ? LONG_REST : undefined;
  const result = useLive(() => get("results", asked), [asked, hasEnded], rest);
  const save = () => download("results.csv", asked, `sweep-${array.first}.csv`).catch(complain);
  return html`
    <${Loaded} result=${result}>
      ${({ columns, rows, more }) => html`
        ${more && html`<p class="note pending">Only the first jobs are shown. The CSV has all.</p>`}
        <${Plot} columns=${columns} rows=${rows} query=${query} />
        <${Card} title="Results" aside=${html`<button onClick=${save}>Export CSV</button>`}>
          <${Rows} columns=${columns} rows=${rows} query=${query} />
        <//>
      `}
    <//>
  `;
}

function Rows({ columns, rows, query }) {
  const start = Number(query.after) || 0;
  const end = Math.min(start + PAGE, rows.length);
  const page = (text, after) => html`<a class="button" href=${changed({ after: after || null })}>${text}</a>`;
  const reported = ({ title, group, name }) => ({
    title: format.printable(title),
    sort: title,
    kind: "clipped",
    cell: (row) => format.value(Object.hasOwn(row[group], name) ? row[group][name] : null),
  });
  const shown = [
    { title: "ID", sort: "id", cell: (row) => html`<a href="/jobs/${row.id}">${row.id}</a>` },
    ...columns.map(reported),
    { title: "Outcome", sort: "outcome", cell: outcome },
    {
      title: "Time",
      sort: "time",
      kind: "number",
      cell: (row) => row.time !== null && format.duration(row.time),
    },
  ];
  return html`
    <${Table}
      columns=${shown}
      rows=${rows.slice(start, end)}
      keyOf=${(row) => row.id}
      sort=${query.sort ?? "id"}
    />
    ${rows.length > PAGE && html`
      <nav class="entry toolbar pages" aria-label="Pages">
        ${start > 0 && page("Previous", Math.max(0, start - PAGE))}
        <span class="dim">${start + 1} to ${end} of ${format.count(rows.length)}</span>
        ${end < rows.length && page("Next", end)}
      </nav>
    `}
  `;
}

function outcome(row) {
  return html`
    <${Badge} word=${format.status(row)} />
    ${row.code_changed && html`<span class="warning"> code changed</span>`}
  `;
}
