// What the timeline and the plot share: a uPlot chart that fits its box, in the colours of the theme.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";

export const FONT = "12px system-ui, sans-serif";
export const SERIES_COLOURS = 8;

const darkness = matchMedia("(prefers-color-scheme: dark)");

/** A canvas cannot use the style sheet's variables itself. */
export function colourOf(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export function axis(options) {
  const line = { stroke: () => colourOf("line"), width: 1 };
  return { stroke: () => colourOf("dim"), font: FONT, labelFont: FONT, grid: line, ticks: line, ...options };
}

/** Returns the ref for its box, and the chart once there is one. It is made anew when `inputs` change. */
export function useChart(makeOptions, inputs) {
  const box = useRef();
  const [chart, setChart] = useState(null);

  useLayoutEffect(() => {
    const options = { width: box.current.clientWidth, legend: { show: false }, ...makeOptions() };
    const made = new uPlot(options, options.data, box.current);
    const resizing = new ResizeObserver(
      ([
        {
          contentRect: { width },
        },
      ]) => {
        if (Math.round(width) !== made.width)
          made.setSize({ width: Math.round(width), height: options.height });
      },
    );
    const repaint = () => made.redraw();
    resizing.observe(box.current);
    darkness.addEventListener("change", repaint);
    setChart(made);
    return () => {
      resizing.disconnect();
      darkness.removeEventListener("change", repaint);
      made.destroy();
    };
  }, inputs);

  return [box, chart];
}
