// The lanes as a chart that can be zoomed, and whose bars open their jobs, by pointer or by key.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { go } from "../address.js";
import { axis, useChart } from "../charts.js";
import { duration, moment, percent } from "../format.js";
import { html } from "../widgets.js";
import { keyOf } from "./attempts.js";
import { GAP_PX, LANE_PX, draw, labelOf } from "./drawing.js";
import { idleShare } from "./lanes.js";

const AXIS_PX = 30;
const REACH_PX = 3; // A bar may be thinner than a pointer is precise.
const LABEL_PX = 60;
const HINT = "Click a bar to open its job, or drag to zoom. Keys: arrows, Enter, + and -.";
const DAY = 86400;
// By the least step between ticks, in seconds.
const TICK_LABELS = [
  [DAY, "{MMM} {D}"],
  [3 * 3600, "{WWW} {HH}:{mm}"],
  [60, "{HH}:{mm}"],
  [1, "{HH}:{mm}:{ss}"],
  [0, "{mm}:{ss}.{fff}"],
];

/** `span` is `{from, to}`. `onKey` gets the keys that choose no bar, and returns whether it used one. */
export function Chart({ lanes, span, hasNodes, onZoom, onKey }) {
  const [choice, setChoice] = useState(null); // A lane's place, and an attempt in it.
  const scene = useRef();
  scene.current = { lanes, chosen: choice?.attempt, onZoom };

  const [box, chart] = useChart(() => options(lanes.length, scene), [lanes.length]);
  useLayoutEffect(() => chart?.setScale("x", { min: span.from, max: span.to }), [chart, lanes, span, choice]);

  function pointedAt({ clientX, clientY }) {
    const area = chart.over.getBoundingClientRect();
    const [left, top] = [clientX - area.left, clientY - area.top];
    const place = Math.floor(top / LANE_PX);
    const level = ((top % LANE_PX) - GAP_PX) / (LANE_PX - 2 * GAP_PX);
    const within = (reach) => (bar) =>
      bar.start <= chart.posToVal(left + reach, "x") && bar.end >= chart.posToVal(left - reach, "x");
    const bars = (lanes[place]?.bars ?? []).filter((bar) => bar.top <= level && level <= bar.top + bar.share);
    const bar = bars.findLast(within(0)) ?? bars.findLast(within(REACH_PX));
    return bar ? { place, attempt: bar.attempt } : null;
  }

  function hover(event) {
    const found = pointedAt(event);
    if (found?.attempt !== choice?.attempt) setChoice(found);
  }

  const open = (found) => found && go(`/jobs/${found.attempt.id}`);

  function press(event) {
    const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (step && !event.shiftKey) setChoice(neighbour(lanes, span, choice, ...step));
    else if (event.key === "Enter") open(choice);
    else if (!onKey(event.key)) return;
    event.preventDefault();
  }

  const chosenBar = choice && lanes[choice.place]?.bars.find(isOf(choice.attempt));
  return html`
    <div class="timeline">
      <ol class="lanes">
        ${lanes.map((lane) => html`<${LaneLabel} lane=${lane} span=${span} hasNodes=${hasNodes} />`)}
      </ol>
      <div
        ref=${box}
        class="chart ${choice && "pointing"}"
        tabindex="0"
        role="application"
        aria-label="Timeline"
        aria-describedby="readout"
        onMouseMove=${hover}
        onClick=${(event) => open(pointedAt(event))}
        onKeyDown=${press}
      />
    </div>
    <p class="entry readout" id="readout" aria-live=${chosenBar?.attempt.end_time ? "polite" : "off"}>
      ${chosenBar ? describe(chosenBar) : html`<span class="dim">${HINT}</span>`}
    </p>
  `;
}

function options(laneCount, scene) {
  function zoomToSelection(chart) {
    const { left, width } = chart.select;
    if (width)
      scene.current.onZoom({ from: chart.posToVal(left, "x"), to: chart.posToVal(left + width, "x") });
    chart.setSelect({ width: 0, height: 0 }, false);
  }
  return {
    data: [[], []],
    height: laneCount * LANE_PX + AXIS_PX,
    padding: [0, 0, 0, 0],
    series: [{}, {}],
    scales: { x: { time: true, auto: false }, y: { range: [0, 1] } },
    axes: [
      axis({ side: 0, size: AXIS_PX, space: 90, values: tickLabels }),
      { show: false },
    ],
    cursor: {
      y: false,
      points: { show: false },
      drag: { setScale: false, dist: 5 },
      bind: { dblclick: () => null },
    },
    hooks: { draw: [(chart) => draw(chart, scene.current)], setSelect: [zoomToSelection] },
  };
}

/** A tick at either end gets none, since it would be cut off. */
function tickLabels(chart, ticks, _axis, _space, step) {
  const write = uPlot.fmtDate(TICK_LABELS.find(([least]) => step >= least)[1]);
  const hasRoom = (left) => left > LABEL_PX / 2 && left < chart.width - LABEL_PX / 2;
  return ticks.map((tick) => (hasRoom(chart.valToPos(tick, "x")) ? write(new Date(1000 * tick)) : null));
}

function LaneLabel({ lane, span, hasNodes }) {
  const idle = idleShare(lane, span);
  return html`
    <li>
      <strong>
        ${hasNodes && html`<span title=${lane.node}>${lane.node}</span>`}
        <span>${lane.name}</span>
      </strong>
      <small class=${idle >= 0.25 ? "warning" : "dim"}>${idle !== null && `${percent(idle)} idle`}</small>
    </li>
  `;
}

const isOf = (attempt) => (bar) => keyOf(bar.attempt) === keyOf(attempt);

/** The next bar in view along the lane, or the nearest in the next lane that has one. */
function neighbour(lanes, span, choice, across, along) {
  const inView = (place) => lanes[place].bars.filter((bar) => bar.end >= span.from && bar.start <= span.to);
  if (choice && lanes[choice.place] && along) {
    const bars = inView(choice.place);
    const next = bars[bars.findIndex(isOf(choice.attempt)) + along];
    return next ? { ...choice, attempt: next.attempt } : choice;
  }
  const time = choice?.attempt.start_time ?? span.to;
  const step = (choice && across) || 1;
  for (let place = choice ? choice.place + step : 0; lanes[place]; place += step) {
    const bars = inView(place);
    const bar = bars.findLast((each) => each.start <= time) ?? bars[0];
    if (bar) return { place, attempt: bar.attempt };
  }
  return choice;
}

function describe({ attempt, start, end }) {
  const which = attempt.attempt > 1 ? `, attempt ${attempt.attempt}` : "";
  const what = `${attempt.outcome ?? "running"}, ${duration(end - start)} from ${moment(start)}`;
  return `Job ${attempt.id}${which}: ${labelOf(attempt)}, ${what}`;
}
