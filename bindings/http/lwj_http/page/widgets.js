// The pieces that views are made of. Values in an `html` template become text, and never markup.

import htm from "htm";
import { h } from "preact";
import { useEffect } from "preact/hooks";
import { changed } from "./address.js";
import * as format from "./format.js";

export const html = htm.bind(h);

export function useTitle(title) {
  useEffect(() => {
    document.title = `${title} · lwj`;
  }, [title]);
}

export function Card({ title, aside, children }) {
  return html`
    <section class="card" aria-label=${title}>
      <header>
        <h2>${title}</h2>
        ${aside}
      </header>
      ${children}
    </section>
  `;
}

export function Empty({ title, children }) {
  return html`
    <div class="empty">
      <h2>${title}</h2>
      <p>${children}</p>
    </div>
  `;
}

export const Loading = () => html`<p class="loading" role="status">Loading…</p>`;

/** Show the result of `useLive` through `children(data)`, or what stands in the way. */
export function Loaded({ result: { data, error, isStale }, children }) {
  // The banner tells of a lost connection, and old data is then better than none.
  const isRefusal = error && ![0, 503].includes(error.status);
  if (error && (isRefusal || !data)) {
    return html`
      <div role="alert">
        <${Empty} title=${error.status === 404 ? "Not found" : "This cannot be shown"}>${error.message}<//>
      </div>
    `;
  }
  return data ? html`<div class="stack" aria-busy=${isStale}>${children(data)}</div>` : html`<${Loading} />`;
}

const TONES = {
  good: ["succeeded", "up", "active", "connected", "busy"],
  active: ["running"],
  pending: ["waiting", "submitting", "starting", "connecting", "joining", "cleaning", "leaving", "preempted"],
  paused: ["held", "paused", "drained", "backing-off"],
  bad: [...format.FAILURES, "unreachable"],
};

/** A state or an outcome, in its colour. */
export function Badge({ word }) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(word)) ?? "neutral";
  return html`<span class="badge ${tone}">${word}</span>`;
}

/** A bar of `parts`, which are [tone, amount], out of `whole`. */
export function Bar({ parts, whole, label }) {
  const width = (amount) => `${(100 * Math.min(amount, whole)) / whole}%`;
  const filled = parts.filter(([, amount]) => amount > 0);
  return html`
    <div class="bar" role="img" aria-label=${label}>
      ${filled.map(([tone, amount]) => html`<span class=${tone} style=${{ width: width(amount) }} />`)}
    </div>
  `;
}

export function Meter({ name, part, whole, text, tone = "active" }) {
  return html`
    <div class="meter">
      <span>${name}</span>
      <${Bar} parts=${[[tone, part]]} whole=${whole} label="${name} ${text}" />
      <span>${text}</span>
    </div>
  `;
}

export function JobLink({ job }) {
  return html`
    <a class="job-link" href="/jobs/${job.id}">
      ${format.title(job)}${" "}<span class="dim">${format.variant(job)}</span>
    </a>
  `;
}

/** Names with their values. Those without one are left out. */
export function Facts({ facts }) {
  const known = facts.filter(([, value]) => ![null, undefined, false, ""].includes(value));
  return html`
    <dl class="facts">${known.map(([name, value]) => html`<dt>${name}</dt><dd>${value}</dd>`)}</dl>
  `;
}

/**
 * Each column has a `title` and a `cell(row)`. It may have the name by which to `sort`, and a `kind`, whose
 * words are `number`, `wide` (it takes the spare width), `clipped` and `minor` (a phone leaves it out).
 */
export function Table({ columns, rows, keyOf, sort }) {
  return html`
    <div class="scrolling">
      <table>
        <thead>
          <tr>${columns.map((column) => html`<${Heading} column=${column} sort=${sort} />`)}</tr>
        </thead>
        <tbody>
          ${rows.map(
            (row, place) => html`
              <tr key=${keyOf?.(row) ?? place}>
                ${columns.map((column) => html`<td class=${column.kind}>${column.cell(row)}</td>`)}
              </tr>
            `,
          )}
        </tbody>
      </table>
    </div>
  `;
}

function Heading({ column, sort }) {
  if (!column.sort) return html`<th scope="col" class=${column.kind}>${column.title}</th>`;
  const order = sort === column.sort ? "ascending" : sort === `-${column.sort}` ? "descending" : null;
  const href = changed({ sort: order === "ascending" ? `-${column.sort}` : column.sort, after: null });
  return html`
    <th scope="col" class=${column.kind} aria-sort=${order}><a href=${href}>${column.title}</a></th>
  `;
}

/** `choices` are [value, text]. */
export function Select({ label, value, choices, onChoose }) {
  return html`
    <label class="field">
      <span>${label}</span>
      <select aria-label=${label} value=${value} onChange=${(event) => onChoose(event.target.value)}>
        ${choices.map(([each, text]) => html`<option key=${each} value=${each}>${text}</option>`)}
      </select>
    </label>
  `;
}
