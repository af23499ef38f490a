// Painting lanes on a chart, whose time axis is uPlot's.

import uPlot from "uplot";
import { FONT, SERIES_COLOURS, colourOf } from "../charts.js";
import { FAILURES, printable, variant } from "../format.js";
import { keyOf } from "./attempts.js";

export const LANE_PX = 36;
export const GAP_PX = 4; // Above and below the bars of a lane.
const HATCH_PX = 7;
const LABEL_PX = { width: 36, height: 13 }; // A smaller bar has no label.

export const labelOf = (attempt) => `${printable(attempt.title)} ${variant(attempt)}`.trim();

/** `chosen` is the attempt to outline. */
export function draw(chart, { lanes, chosen }) {
  const { ctx, bbox } = chart;
  const scale = uPlot.pxRatio;
  const x = (time) => Math.min(Math.max(chart.valToPos(time, "x"), -LANE_PX), bbox.width / scale + LANE_PX);
  const height = LANE_PX - 2 * GAP_PX;
  const colours = palette();

  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.translate(bbox.left, bbox.top);
  ctx.scale(scale, scale);
  Object.assign(ctx, { font: FONT, textAlign: "left", textBaseline: "middle", lineWidth: 2 });
  const idle = ctx.createPattern(hatch(), "repeat");

  lanes.forEach((lane, place) => {
    const top = place * LANE_PX + GAP_PX;
    ctx.fillStyle = idle;
    ctx.fillRect(x(lane.start), top, Math.max(0, x(lane.end) - x(lane.start)), height);
    for (const bar of lane.bars) {
      if (bar.end < chart.scales.x.min || bar.start > chart.scales.x.max) continue;
      const box = [
        x(bar.start),
        top + bar.top * height,
        Math.max(1, x(bar.end) - x(bar.start)),
        bar.share * height,
      ];
      drawBar(ctx, bar.attempt, box, colours);
      if (chosen && keyOf(chosen) === keyOf(bar.attempt)) {
        ctx.strokeStyle = colours.outline;
        ctx.strokeRect(...box);
      }
    }
  });
  ctx.restore();
}

function drawBar(ctx, attempt, [left, top, width, height], colours) {
  ctx.fillStyle = colours.of(attempt);
  ctx.fillRect(left, top, width, height);
  ctx.fillStyle = colours.ground;
  if (width > 4) ctx.fillRect(left, top, 1, height); // The seam between two jobs, which is no idle time.
  if (height > 4) ctx.fillRect(left, top, width, 1); // And that between two shares.
  if (width < LABEL_PX.width || height < LABEL_PX.height) return;
  ctx.save();
  ctx.beginPath();
  ctx.rect(left, top, width - 3, height);
  ctx.clip();
  ctx.fillText(labelOf(attempt), Math.max(left, 0) + 6, top + height / 2 + 1);
  ctx.restore();
}

/** The jobs of a sweep, or of one name, share a colour that stays the same as others come and go. */
function palette() {
  const series = Array.from({ length: SERIES_COLOURS }, (_, place) => colourOf(`series-${place}`));
  const [bad, stopped] = [colourOf("bad"), colourOf("neutral")];
  const hash = (text) => [...text].reduce((total, each) => (31 * total + each.codePointAt(0)) % 65521, 0);
  return {
    ground: colourOf("card"),
    outline: colourOf("text"),
    of({ outcome, title, array }) {
      if (FAILURES.includes(outcome)) return bad;
      if (outcome && outcome !== "succeeded") return stopped;
      return series[(array ?? hash(title)) % SERIES_COLOURS];
    },
  };
}

function hatch() {
  const tile = new OffscreenCanvas(HATCH_PX, HATCH_PX);
  const ctx = tile.getContext("2d");
  ctx.fillStyle = colourOf("idle-ground");
  ctx.fillRect(0, 0, HATCH_PX, HATCH_PX);
  ctx.strokeStyle = colourOf("idle");
  ctx.moveTo(0, HATCH_PX);
  ctx.lineTo(HATCH_PX, 0);
  ctx.stroke();
  return tile;
}
