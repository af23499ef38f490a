// The frame of the page: navigation, the state of the connection, and the view that the address names.

import { render } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { followLinks, useAddress } from "./address.js";
import { onNewToken, takeToken } from "./api.js";
import { Notice, Question } from "./dialogs.js";
import { connect, connection } from "./live.js";
import { useStore } from "./store.js";
import { Empty, Loading, html, useTitle } from "./widgets.js";

// A view is loaded when it is first shown, and its libraries with it.
const VIEWS = [
  { pattern: /^\/$/, tab: "/", module: "./views/overview.js" },
  { pattern: /^\/timeline$/, tab: "/timeline", module: "./views/timeline.js" },
  { pattern: /^\/jobs$/, tab: "/jobs", module: "./views/jobs.js" },
  { pattern: /^\/jobs\/(\d+)$/, tab: "/jobs", module: "./views/job.js" },
  { pattern: /^\/sweeps\/(\d+)$/, tab: "/jobs", module: "./views/sweep.js" },
];
const TABS = [
  ["/", "Overview"],
  ["/timeline", "Timeline"],
  ["/jobs", "Jobs"],
];

function App() {
  const { path, query } = useAddress();
  const { state, instance, error } = useStore(connection);
  const view = VIEWS.find(({ pattern }) => pattern.test(path));

  function content() {
    if (state === "refused") return html`<${LogIn} />`;
    if (!view) return html`<${NoSuchView} />`;
    if (!instance) return state === "connecting" && html`<${Loading} />`;
    const [, id] = path.match(view.pattern);
    return html`<${View} key=${path} module=${view.module} id=${id} query=${query} />`;
  }

  return html`
    <div class="top">
      <header>
        <img src="/page/icon.svg" alt="lwj" width="24" height="24" />
        <nav>
          ${TABS.map(
            ([href, name]) => html`<a href=${href} aria-current=${href === view?.tab && "page"}>${name}</a>`,
          )}
        </nav>
        ${instance?.read_only && html`<span class="badge neutral">read-only</span>`}
        <span class="connection ${state}" title=${state}><span class="minor">${instance?.host}</span></span>
      </header>
      ${state === "lost" && html`<${Lost} error=${error} hasData=${Boolean(instance)} />`}
    </div>
    <main tabindex="-1" class=${state}>${content()}</main>
    <${Question} />
    <${Notice} />
  `;
}

function View({ module, ...props }) {
  const [loaded, setLoaded] = useState({});
  const [bug] = useErrorBoundary(reportError);
  useEffect(() => {
    import(module).then(setLoaded, (error) => setLoaded({ error }));
  }, [module]);
  const error = bug ?? loaded.error;
  if (error)
    return html`<${Empty} title="This view failed">${error.message}. Reload the page to try again.<//>`;
  return html`<${loaded.default ?? Loading} ...${props} />`;
}

function Lost({ error, hasData }) {
  return html`
    <div class="banner" role="alert">
      <span>
        <strong>The connection is lost.</strong> ${error?.status >= 0 && `Cause: ${error.message}.`}${" "}
        ${hasData && "What you see may be out of date. "}Trying again…
      </span>
      <button onClick=${() => connect()}>Try now</button>
    </div>
  `;
}

function LogIn() {
  useTitle("Log in");
  return html`
    <${Empty} title="This page needs its link">
      Open the link that <code>lwj web</code> printed. Each start of it makes a new one.
    <//>
  `;
}

function NoSuchView() {
  useTitle("Not found");
  return html`<${Empty} title="Not found">There is no such page. Go to <a href="/">the overview</a>.<//>`;
}

takeToken();
followLinks();
onNewToken(() => connect());
addEventListener("hashchange", () => takeToken() && connect());
addEventListener("online", () => connect());
document.addEventListener("visibilitychange", () => connect());
render(html`<${App} />`, document.getElementById("app"));
connect();
