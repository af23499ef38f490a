// The end of a job's output, live.

import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { download, request } from "../api.js";
import { complain } from "../dialogs.js";
import { printable } from "../format.js";
import { connection } from "../live.js";
import { Screen } from "../screen.js";
import { Card, html } from "../widgets.js";

const POLL_MS = 700;
const REST_FOR_EACH_MS = 4;
const NEAR_THE_END_PX = 24;

/** Each read takes up at the last one's offset, so nothing is missed or repeated across an outage. */
function useTail(id, status) {
  const [tail, setTail] = useState({ stretches: null, isCut: false, error: null });
  const reader = useMemo(() => ({ screen: new Screen(), offset: 0, turn: Promise.resolve() }), [id]);

  useEffect(() => {
    let isCurrent = true;

    async function read() {
      const response = await request(`jobs/${id}/output/tail`, { offset: reader.offset });
      const bytes = new Uint8Array(await response.arrayBuffer());
      const isCut = response.headers.get("Lwj-Cut") === "true";
      reader.offset = response.headers.get("Lwj-Offset");
      if (isCut) reader.screen = new Screen();
      await reader.screen.write(bytes);
      setTail((old) => ({
        stretches: bytes.length || !old.stretches ? reader.screen.stretches() : old.stretches,
        isCut: old.isCut || isCut || reader.screen.isFull,
        error: null,
      }));
    }

    async function follow() {
      while (isCurrent) {
        const began = performance.now();
        if (!document.hidden && connection.value.state === "live") {
          try {
            await (reader.turn = reader.turn.then(read, read)); // One read at a time.
            if (status !== "running") return;
          } catch (error) {
            setTail((old) => ({ ...old, error }));
          }
        }
        await new Promise((wake) =>
          setTimeout(wake, POLL_MS + REST_FOR_EACH_MS * (performance.now() - began)),
        );
      }
    }

    follow();
    return () => (isCurrent = false);
  }, [reader, status]);

  return tail;
}

export function Log({ id, status, file }) {
  const { stretches, isCut, error } = useTail(id, status);
  const pane = useRef();
  const isAtEnd = useRef(true);
  const text = useMemo(
    () => stretches?.map(({ text, style }) => (style ? html`<span style=${style}>${text}</span>` : text)),
    [stretches],
  );

  useLayoutEffect(() => {
    if (isAtEnd.current) pane.current.scrollTop = pane.current.scrollHeight;
  }, [stretches]);

  function noteScroll({ target }) {
    isAtEnd.current = target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_THE_END_PX;
  }

  const save = () => download(`jobs/${id}/output`, { follow: false }, `job-${id}.log`).catch(complain);
  const aside = html`
    <span class="dim">${error?.message ?? (isCut && "Only the end is shown")}</span>
    <button onClick=${save}>Download</button>
  `;
  const none = ["waiting", "held", "running"].includes(status) ? "No output yet" : "No output";
  const silence = file ? `Its output goes to ${printable(file)}` : none;
  return html`
    <${Card} title="Log" aside=${aside}>
      <pre class="log" ref=${pane} tabindex="0" role="region" aria-label="Output" onScroll=${noteScroll}>
        ${text?.length ? text : html`<i>${text ? silence : "Loading…"}</i>`}
      </pre>
    <//>
  `;
}
