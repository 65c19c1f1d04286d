// Keeps a console page current. Whenever the workspace changes, each element with an id and `data-live` is given the
// children that a fresh copy of the page has there.
import { update } from "./regions.js";

const badge = document.getElementById("waiting");
const outage = document.getElementById("not-live");
const title = document.title;
/** @type {EventSource | undefined} */
let source;
let refreshing = false;
let stale = false;
/** @type {number | undefined} */
let warning;

async function refresh() {
  const regions = document.querySelectorAll("[data-live]");
  stale = refreshing;
  if (refreshing || regions.length === 0) return;
  refreshing = true;
  try {
    // The attribute may name another address, for a page that answered a form.
    const url = new URL(regions[0].getAttribute("data-live") || location.href, location.href);
    url.searchParams.set("workspace", badge?.dataset.workspace ?? "");
    const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
    for (const region of regions) {
      const fresh = page.getElementById(region.id);
      if (fresh) update(region, fresh);
    }
  } catch {
    // The stream reconnects, and its first event tries again.
  }
  refreshing = false;
  if (stale) await refresh();
}

/** A hidden tab lets go of its stream, since browsers allow only six connections to a site. */
function listen() {
  source?.close();
  if (document.hidden || !badge) return;
  source = new EventSource(`/live?workspace=${badge.dataset.workspace}`);
  source.addEventListener("message", ({ data }) => {
    clearTimeout(warning);
    warning = undefined;
    outage?.toggleAttribute("hidden", true);
    badge.textContent = data;
    badge.hidden = data === "0";
    document.title = badge.hidden ? title : `(${data}) ${title}`;
    void refresh();
  });
  source.addEventListener("error", () => {
    // Streams also end on purpose, and are back before this shows.
    if (document.querySelector("[data-live]")) warning ??= setTimeout(() => outage?.toggleAttribute("hidden", false), 3000);
    if (source?.readyState === EventSource.CLOSED) setTimeout(listen, 5000);
  });
}

document.addEventListener("visibilitychange", listen);
listen();
