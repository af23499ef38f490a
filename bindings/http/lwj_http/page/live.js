// The one stream of events, and the hook through which views keep their data fresh.

import { useEffect, useState } from "preact/hooks";
import { events } from "./api.js";
import { Store } from "./store.js";

const SILENCE_MS = 15_000; // The server ticks far more often.
const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 30_000; // A retry may be an ssh login, and sites ban hammering.

/** Its state is connecting, live, lost or refused. `instance` is the latest hello. */
export const connection = new Store({ state: "connecting", instance: null, error: null });

const refreshes = new Store();
let stream = null;
let retry = null;

/** Have every view load its data again. */
export function refresh() {
  refreshes.set();
}

/** Open the stream anew. A hidden tab has none, since a browser keeps only six connections to a server. */
export async function connect(delay = FIRST_RETRY_MS) {
  clearTimeout(retry);
  stream?.abort();
  const own = (stream = new AbortController());
  if (document.hidden) return;

  const watch = () => setTimeout(() => own.abort(), SILENCE_MS);
  let watchdog = watch();
  let error = null;
  try {
    for await (const [name, data] of events(own.signal)) {
      clearTimeout(watchdog);
      watchdog = watch();
      delay = FIRST_RETRY_MS;
      if (name === "hello") connection.set({ state: "live", instance: data, error: null });
      refresh();
    }
  } catch (caught) {
    error = caught;
  }
  clearTimeout(watchdog);
  if (own !== stream) return;

  const isRefused = error?.status === 401;
  connection.set({ ...connection.value, state: isRefused ? "refused" : "lost", error });
  if (!isRefused) retry = setTimeout(() => connect(Math.min(2 * delay, LAST_RETRY_MS)), delay);
}

/**
 * `{data, error}` from `load(previous data)`, which is called at once and after each event. When `inputs`
 * change, it starts afresh, and the old data stays with `isStale` until the new has come.
 *
 * After each load it rests `rest` times as long, so a costly question is asked less often.
 */
export function useLive(load, inputs, rest = 3) {
  const [result, setResult] = useState({ data: null, error: null, key: null });
  const key = JSON.stringify(inputs);

  useEffect(() => {
    let data = null;
    let [isCurrent, isBusy, isWanted] = [true, false, false];

    async function loadOnce() {
      let error = null;
      try {
        data = await load(data);
      } catch (caught) {
        error = caught;
      }
      if (isCurrent) setResult({ data, error, key });
    }

    async function update() {
      isWanted = true;
      if (isBusy) return;
      isBusy = true;
      while (isWanted && isCurrent) {
        isWanted = false;
        const began = performance.now();
        await loadOnce();
        await new Promise((wake) => setTimeout(wake, rest * (performance.now() - began)));
      }
      isBusy = false;
    }

    update();
    const unsubscribe = refreshes.subscribe(update);
    return () => {
      isCurrent = false;
      unsubscribe();
    };
  }, [key]);

  return { data: result.data, error: result.error, isStale: result.key !== key };
}
