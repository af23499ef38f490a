// The address bar, which holds the view and all that is chosen in it.

import { withQuery } from "./api.js";
import { Store, useStore } from "./store.js";

const current = () => ({
  path: location.pathname,
  query: Object.fromEntries(new URLSearchParams(location.search)),
});
const address = new Store(current());

export function useAddress() {
  return useStore(address);
}

export function go(href, { replace = false } = {}) {
  const from = location.pathname;
  history[replace ? "replaceState" : "pushState"](null, "", href);
  address.set(current());
  if (location.pathname !== from) {
    scrollTo(0, 0);
    document.querySelector("main").focus({ preventScroll: true });
  }
}

/** This view's address, with some of its query changed. */
export function changed(query) {
  return withQuery(location.pathname, { ...current().query, ...query });
}

/** Change the query, with no new entry in the history. */
export function adjust(query) {
  go(changed(query), { replace: true });
}

/** Follow plain clicks on the page's own links without loading it again. */
export function followLinks() {
  addEventListener("popstate", () => address.set(current()));
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/']");
    if (link && !(event.metaKey || event.ctrlKey || event.shiftKey || event.altKey)) {
      event.preventDefault();
      go(link.href);
    }
  });
}
