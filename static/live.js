// Keeps a console page current. Whenever the workspace changes, each element with an id and `data-live` is given the
// children that a fresh copy of the page has there.

const badge = document.getElementById("waiting");
const title = document.title;
/** @type {EventSource | undefined} */
let source;
let refreshing = false;
let stale = false;

/** Whether replacing this would lose something that a person has typed or chosen. @param {Element} element */
function isInUse(element) {
  const typed = [...element.querySelectorAll("input, textarea")].some((field) => {
    if (field instanceof HTMLInputElement && field.checked !== field.defaultChecked) return true;
    return (field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement) && field.value !== field.defaultValue;
  });
  return typed || element.contains(document.activeElement);
}

/** A child that is unchanged, or that has an id and is in use, stays as it is. @param {Element} region @param {Element} fresh */
function update(region, fresh) {
  const old = [...region.children];
  const focused = region.contains(document.activeElement) && document.activeElement?.getAttribute("href");
  const wanted = [...fresh.children].map((child) => {
    const at = old.findIndex((kept) => kept.isEqualNode(child) || (child.id && kept.id === child.id && isInUse(kept)));
    return at < 0 ? child : old.splice(at, 1)[0];
  });
  for (const gone of old) gone.remove();
  wanted.forEach((child, index) => {
    if (region.children[index] !== child) region.insertBefore(child, region.children[index] ?? null);
  });
  if (focused) [...region.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
}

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
    badge.textContent = data;
    badge.hidden = data === "0";
    document.title = badge.hidden ? title : `(${data}) ${title}`;
    void refresh();
  });
  source.addEventListener("error", () => {
    if (source?.readyState === EventSource.CLOSED) setTimeout(listen, 5000);
  });
}

document.addEventListener("visibilitychange", listen);
listen();
