// The REST API, and the token that opens it.

const TOKEN = "lwj-token";

export class ApiError extends Error {
  /** The status is 0 if the server did not answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Move a token out of the address, which people copy and show. Returns whether there was one. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  localStorage.setItem(TOKEN, encodeURIComponent(token)); // A mangled one must still fit in a header.
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

/** Call back when another tab is given a new link. */
export function onNewToken(callback) {
  addEventListener("storage", (event) => event.key === TOKEN && callback());
}

/** A path with the query parameters that have a value. */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** The response, or an `ApiError` with the server's reason. */
export async function request(path, query, options = {}) {
  const headers = { ...options.headers, Authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(withQuery(`/v1/${path}`, query), { ...options, headers }).catch(() => {
    throw new ApiError(0, "lwj web does not answer");
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ message: response.statusText }));
  throw new ApiError(response.status, refusal.message);
}

export async function get(path, query) {
  return (await request(path, query)).json();
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, {}, { method: "POST", headers, body: JSON.stringify(body) })).json();
}

/** Save an answer as a file. A plain link would not carry the token. */
export async function download(path, query, name) {
  const href = URL.createObjectURL(await (await request(path, query)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The server-sent events, as [name, data]. `EventSource` cannot send a header. */
export async function* events(signal) {
  const response = await request("events", {}, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const messages = (unfinished + chunk.value).split("\n\n");
    unfinished = messages.pop();
    for (const message of messages) {
      const [, name, data] = message.match(/^event: (.*)\ndata: (.*)$/);
      yield [name, JSON.parse(data)];
    }
  }
}
