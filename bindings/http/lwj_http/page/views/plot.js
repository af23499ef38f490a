// Any value of a sweep against any parameter, with a point for each job.

import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import uPlot from "uplot";
import { adjust, go } from "../address.js";
import { SERIES_COLOURS, axis, colourOf, useChart } from "../charts.js";
import * as format from "../format.js";
import { Card, Select, html } from "../widgets.js";

const HEIGHT_PX = 300;
const CHARACTER_PX = 8;
const REACH_PX = 20;
const MARGIN = 0.06; // Of an axis, at each end.
const LOGARITHMIC_FROM = 100; // The ratio of the greatest to the least.
const MOST_TICKS = 12; // Up to so many values of a parameter, each gets a tick.
const TIME = { title: "time" };

export function Plot({ columns, rows, query }) {
  const params = columns.filter(({ group }) => group === "params");
  const values = [...columns.filter(({ group }) => group === "values"), TIME];
  const pick = (choices, title) => choices.find((column) => column.title === title);
  const isNumeric = (column) => rows.some((row) => numberIn(row, column) !== null);
  const x = pick([...params, ...values], query.x) ?? params[0] ?? TIME;
  const y = pick(values, query.y) ?? values.find(isNumeric) ?? TIME;
  const groupings = params.filter((column) => distinct(rows, column).length <= SERIES_COLOURS);
  const colour = query.colour ? pick(groupings, query.colour) : groupings.find((column) => column !== x);
  const picture = useMemo(
    () => pictureOf(rows, x, y, colour, query.scale),
    [rows, x, y, colour, query.scale],
  );

  const select = (label, name, value, choices) => {
    const choose = (chosen) => adjust({ [name]: chosen });
    return html`<${Select} label=${label} value=${value} choices=${choices} onChoose=${choose} />`;
  };
  const titles = (choices) => choices.map(({ title }) => [title, format.printable(title)]);
  return html`
    <${Card} title="Plot">
      <div class="entry toolbar">
        ${select("Value", "y", y.title, titles(values))}
        ${select("Against", "x", x.title, titles([...params, ...values]))}
        ${select("Colour", "colour", colour?.title ?? "-", [["-", "none"], ...titles(groupings)])}
        ${select("Scale", "scale", query.scale ?? "", [
          ["", "auto"],
          ["linear", "linear"],
          ["log", "log"],
        ])}
      </div>
      ${picture.points.length
        ? html`<${Scatter} ...${picture} x=${x} y=${y} colour=${colour} />`
        : html`<p class="empty">No job has a number to plot yet.</p>`}
      ${values.length === 1 &&
        html`<p class="entry dim">A job reports values with <code>lwj.report(loss=0.3)</code>.</p>`}
    <//>
  `;
}

function cellOf(row, { title, group, name }) {
  if (!group) return row[title];
  return Object.hasOwn(row[group], name) ? row[group][name] : null;
}

/** A parameter is the text that was typed, such as 1e-3. */
function numberIn(row, column) {
  const cell = cellOf(row, column);
  const number = typeof cell === "string" && cell.trim() ? Number(cell) : cell;
  return Number.isFinite(number) ? number : null;
}

/** Its values in an order that does not depend on the table's. */
function distinct(rows, column) {
  const cells = new Set(rows.map((row) => cellOf(row, column)).filter((cell) => cell !== null));
  return [...cells].sort((one, other) => one - other || String(one).localeCompare(other));
}

/** The points in the order of x, the two scales, and the values that have a colour. */
function pictureOf(rows, x, y, colour, scale) {
  const plotted = rows.filter((row) => numberIn(row, y) !== null && cellOf(row, x) !== null);
  const isText = plotted.some((row) => numberIn(row, x) === null);
  const categories = isText ? distinct(plotted, x) : null;
  const places = new Map(categories?.map((category, place) => [category, place]));
  const points = plotted
    .map((row) => ({ row, x: isText ? places.get(cellOf(row, x)) : numberIn(row, x), y: numberIn(row, y) }))
    .sort((one, other) => one.x - other.x);
  const logarithmic = (name) => {
    const numbers = points.map((point) => point[name]);
    const [least, most] = [Math.min(...numbers), Math.max(...numbers)];
    // Such as seeds, of which some may have no value yet.
    const isCount = numbers.every(Number.isInteger) && most - least < 4 * numbers.length;
    const isSpread = most / least >= LOGARITHMIC_FROM && !isCount;
    return least > 0 && (scale ? scale === "log" : isSpread);
  };
  const groups = colour ? distinct(rows, colour) : [null];
  return { points, categories, groups, isLog: { x: logarithmic("x"), y: logarithmic("y") } };
}

function Scatter({ points, categories, groups, isLog, x, y, colour }) {
  const [pointed, setPointed] = useState(null);
  const distinctXs = [...new Set(points.map((point) => point.x))];
  const ticks = distinctXs.length <= MOST_TICKS ? distinctXs : null;
  const shape = { categories, groups, isLog, ticks, titles: [x.title, y.title] };
  const [box, chart] = useChart(() => options(shape), [JSON.stringify(shape)]);

  useLayoutEffect(() => {
    const ys = (group) =>
      points.map((point) => (!colour || cellOf(point.row, colour) === group ? point.y : null));
    if (chart?.series.length === groups.length + 1)
      chart.setData([points.map((point) => point.x), ...groups.map(ys)]);
  }, [chart, points]);

  function nearest({ clientX, clientY }) {
    const area = chart.over.getBoundingClientRect();
    const distance = (point) =>
      Math.hypot(
        area.left + chart.valToPos(point.x, "x") - clientX,
        area.top + chart.valToPos(point.y, "y") - clientY,
      );
    const best = points.reduce((one, other) => (distance(other) < distance(one) ? other : one));
    return distance(best) <= REACH_PX ? best : null;
  }

  function open(event) {
    const point = nearest(event);
    if (point) go(`/jobs/${point.row.id}`);
  }

  const key = (group, place) => html`
    <span class="key" style="--tone: var(--series-${place})">
      ${format.printable(`${colour.title}=${group}`)}
    </span>
  `;
  return html`
    <div
      ref=${box}
      class="chart plot ${pointed && "pointing"}"
      role="img"
      aria-label="${y.title} against ${x.title}, for ${format.counted(points.length, "job")}"
      onMouseMove=${(event) => setPointed(nearest(event))}
      onClick=${open}
    />
    <div class="entry legend">
      ${colour && groups.map(key)}
      <span class="outlook">
        ${pointed
          ? `Job ${pointed.row.id}: ${format.variant(pointed.row)}, ${y.title} ${format.value(pointed.y)}`
          : "Click a point to open its job"}
      </span>
    </div>
  `;
}

function options({ categories, groups, isLog, ticks, titles }) {
  const number = (each) => (each === null ? null : format.value(each));
  const category = (place) => format.printable(categories[place] ?? "").slice(0, 16);
  const series = (_, place) => {
    const ink = () => colourOf(`series-${place}`);
    return { paths: () => null, points: { show: true, size: 8, stroke: ink, fill: ink } };
  };
  return {
    data: [[], ...groups.map(() => [])],
    height: HEIGHT_PX,
    series: [{}, ...groups.map(series)],
    scales: { x: { time: false, ...scaleOptions(isLog.x, ticks) }, y: scaleOptions(isLog.y) },
    axes: [
      axis({
        label: format.printable(titles[0]),
        size: 30,
        values: (_, splits) => splits.map(categories ? category : number),
        ...(ticks && { splits: () => ticks, filter: (_, splits) => splits }),
      }),
      axis({
        label: format.printable(titles[1]),
        size: (_, labels) => CHARACTER_PX * (3 + Math.max(4, ...(labels ?? []).map((text) => text?.length ?? 0))),
        values: (_, splits) => splits.map(number),
      }),
    ],
    cursor: { x: false, y: false, points: { show: false }, drag: { x: false } },
  };
}

/** With a margin, so that no point sits on the edge. */
function scaleOptions(isLog, ticks = null) {
  const [there, back] = isLog ? [Math.log, Math.exp] : [Number, Number];
  function range(_, least, most) {
    const [low, high] = [there(least ?? 1), there(most ?? 1)];
    const margin = MARGIN * (high - low) || MARGIN * Math.abs(high) || 1;
    const ends = [back(low - margin), back(high + margin)];
    // The ticks of a logarithmic axis start at its end, which must then be a round number.
    return isLog && !ticks ? uPlot.rangeLog(...ends, 10, false) : ends;
  }
  return { distr: isLog ? 3 : 1, range };
}
