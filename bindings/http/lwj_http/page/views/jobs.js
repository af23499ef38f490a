// Every job, a page at a time. The broker searches and sorts, so the page never holds more than it shows.

import { useEffect, useRef, useState } from "preact/hooks";
import { ANY_STATUS, Actions, useCanAct } from "../actions.js";
import { adjust, changed } from "../address.js";
import { get } from "../api.js";
import * as format from "../format.js";
import { useLive } from "../live.js";
import { Badge, Empty, JobLink, Loaded, Select, Table, html, useTitle } from "../widgets.js";

const PAGE = 50;
const TYPING_MS = 200;
const STATES = new Map([
  ["running", format.STARTED],
  ["waiting", format.WAITING],
  ["succeeded", ["succeeded"]],
  ["failed", format.FAILURES],
  ["cancelled", ["cancelled"]],
]);
const COLUMNS = [
  { title: "ID", sort: "id", kind: "number", cell: (job) => job.id },
  { title: "Name", sort: "name", kind: "wide", cell: (job) => html`<${JobLink} job=${job} />` },
  { title: "State", sort: "state", cell: (job) => html`<${Badge} word=${format.status(job)} />` },
  { title: "Exit", sort: "exit_code", kind: "number minor", cell: (job) => job.exit_code },
  { title: "GPUs", kind: "number minor", cell: format.gpus },
  { title: "Cores", kind: "number minor", cell: (job) => job.ncores },
  { title: "Priority", kind: "number minor", cell: (job) => job.priority },
  { title: "Time", kind: "number minor", cell: format.runtime },
  { title: "Ended", sort: "end_time", kind: "minor", cell: (job) => format.moment(format.endTime(job)) },
  { title: "Reason", kind: "wide minor dim", cell: (job) => format.printable(job.reason ?? "") },
];

export default function Jobs({ query }) {
  useTitle("Jobs");
  const { ids, name, search, sort = "-id" } = query;
  const filters = { ids, name, state: STATES.get(query.state) ?? query.state?.split(",") };
  // Where each page up to this one starts, so that there is a way back.
  const trail = query.after?.split(",") ?? [];
  const asked = { ...filters, search, sort, after: trail.at(-1), limit: PAGE };
  const result = useLive(() => get("jobs", asked), [asked]);
  const isFiltered = [search, trail[0], ...Object.values(filters)].some(Boolean);

  return html`
    <div class="stack">
      <div class="heading">
        <h1>Jobs</h1>
        <${Filters} query=${query} />
      </div>
      <${Loaded} result=${result}>
        ${({ jobs, next }) =>
          jobs.length
            ? html`
                <${SelectableJobs}
                  key=${JSON.stringify([filters, search])}
                  jobs=${jobs}
                  sort=${sort}
                  everything=${(next || trail.length) && !search && { ...filters, all: true }}
                />
                <${Pages} trail=${trail} next=${next} />
              `
            : html`<div class="card"><${NoJobs} isFiltered=${isFiltered} /></div>`}
      <//>
    </div>
  `;
}

function NoJobs({ isFiltered }) {
  return isFiltered
    ? html`<${Empty} title="No job matches"><a href="/jobs">Show all jobs</a><//>`
    : html`<${Empty} title="No jobs yet">Queue one with <code>lwj submit</code>.<//>`;
}

function Filters({ query }) {
  const input = useRef();
  const typing = useRef();
  const filter = (changes) => adjust({ ...changes, after: null });

  // Only the address writes into the box, since the table's updates would undo what is being typed.
  useEffect(() => {
    if (document.activeElement !== input.current) input.current.value = query.search ?? "";
  }, [query.search]);

  useEffect(() => {
    function focusOnSlash(event) {
      if (event.key === "/" && event.target !== input.current) {
        event.preventDefault();
        input.current.focus();
      }
    }
    addEventListener("keydown", focusOnSlash);
    return () => {
      removeEventListener("keydown", focusOnSlash);
      clearTimeout(typing.current);
    };
  }, []);

  function searchSoon() {
    clearTimeout(typing.current);
    typing.current = setTimeout(() => filter({ search: input.current.value.trim() }), TYPING_MS);
  }

  const chip = (name) =>
    query[name] &&
    html`
      <button aria-label="Remove the filter on ${name}" onClick=${() => filter({ [name]: null })}>
        ${name}: ${format.printable(query[name])} ×
      </button>
    `;
  const states = [...new Set([...STATES.keys(), query.state].filter(Boolean))];
  return html`
    <div class="toolbar" role="search">
      ${chip("ids")} ${chip("name")}
      <input
        ref=${input}
        type="search"
        aria-label="Search"
        placeholder="Search"
        title="By name, command, parameters or id"
        onInput=${searchSoon}
      />
      <${Select}
        label="State"
        value=${query.state ?? ""}
        choices=${[["", "any"], ...states.map((state) => [state, state])]}
        onChoose=${(state) => filter({ state })}
      />
    </div>
  `;
}

/** `everything` is the selection of the jobs on all pages, if there are others and the API can name them. */
function SelectableJobs({ jobs, sort, everything }) {
  const [chosen, setChosen] = useState(new Map()); // By id, as they were last seen.
  const [hasEverything, setHasEverything] = useState(false);
  const canAct = useCanAct();

  function choose(some, isChosen) {
    const next = new Map(chosen);
    for (const job of some) {
      if (isChosen) next.set(job.id, job);
      else next.delete(job.id);
    }
    setChosen(next);
    setHasEverything(false);
  }

  const checkbox = (label, some) => html`
    <input
      type="checkbox"
      aria-label=${label}
      checked=${hasEverything || some.every((job) => chosen.has(job.id))}
      onChange=${(event) => choose(some, event.target.checked)}
    />
  `;
  const boxes = {
    title: checkbox("Select this page", jobs),
    cell: (job) => checkbox(`Select job ${job.id}`, [job]),
  };
  const latest = (job) => jobs.find((each) => each.id === job.id) ?? job;
  const target = hasEverything
    ? { selection: everything, subject: "all jobs that match", statuses: ANY_STATUS }
    : {
        selection: { ids: [...chosen.keys()] },
        subject: format.counted(chosen.size, "job"),
        statuses: [...chosen.values()].map(latest).map(format.status),
      };
  const clear = () => choose(chosen.values(), false);

  return html`
    <div class="card">
      <${Table}
        columns=${canAct ? [boxes, ...COLUMNS] : COLUMNS}
        rows=${jobs}
        keyOf=${(job) => job.id}
        sort=${sort}
      />
    </div>
    ${chosen.size > 0 && html`
      <div class="card selection">
        <div class="toolbar">
          <strong>Selected: ${target.subject}</strong>
          ${Boolean(everything) &&
            !hasEverything &&
            html`<button onClick=${() => setHasEverything(true)}>Select all that match</button>`}
          <button onClick=${clear}>Clear</button>
        </div>
        <${Actions} ...${target} onDone=${clear} />
      </div>
    `}
  `;
}

function Pages({ trail, next }) {
  if (!trail.length && !next) return null;
  const link = (text, after) => html`<a class="button" href=${changed({ after: after.join() })}>${text}</a>`;
  return html`
    <nav class="toolbar pages" aria-label="Pages">
      ${trail.length > 0 && link("Previous", trail.slice(0, -1))}
      <span class="dim">Page ${trail.length + 1}</span>
      ${next && link("Next", [...trail, next])}
    </nav>
  `;
}
