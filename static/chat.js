// A session's page: follows its stream, and sends its forms without leaving it.
import { update } from "./regions.js";

/** @typedef {{ append: string | null, rewrite: string | null, entries: string, now: string | null }} Update */

const entries = document.getElementById("entries");
const now = document.getElementById("now");
const cutOff = document.getElementById("cut-off");
const problem = document.getElementById("problem");
const composer = document.forms.namedItem("composer");
const box = composer?.querySelector("textarea");
const root = document.documentElement;
/** @type {EventSource | undefined} */
let source;
/** @type {number | undefined} */
let warning;

/** @param {string} html */
const parse = (html) => new DOMParser().parseFromString(html, "text/html").body;

/** Makes a change, and keeps to the end if the reader was there. @param {Element} scroller @param {() => void} change */
function keepingToEnd(scroller, change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
  change();
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

/** A request's card stands in for its line until it is decided. */
function hideRepeatedLines() {
  for (const line of document.querySelectorAll("[data-card]")) {
    line.toggleAttribute("hidden", document.getElementById(line.getAttribute("data-card") ?? "") !== null);
  }
}

/** @param {Update} change */
function apply({ append, rewrite, entries: added, now: state }) {
  const last = [...document.querySelectorAll("[data-text]")].at(-1);
  if (last && append) keepingToEnd(last.closest(".output") ?? root, () => last.append(append));
  if (last && rewrite !== null) update(last, parse(rewrite));
  entries?.append(...parse(added).children);
  if (now && state !== null) {
    const offered = new Set(now.querySelectorAll("button[name=response]"));
    update(now, parse(state));
    for (const button of now.querySelectorAll("button[name=response]")) if (!offered.has(button)) holdBack(button);
  }
  hideRepeatedLines();
}

/** A request can appear under a pointer that was aimed at the one before. @param {Element} button */
function holdBack(button) {
  button.toggleAttribute("disabled", true);
  setTimeout(() => button.toggleAttribute("disabled", false), 500);
}

/** A hidden tab lets go of its stream, since browsers allow only six connections to a site. */
function listen() {
  source?.close();
  if (document.hidden || !entries?.dataset.stream || !cutOff) return;
  source = new EventSource(`${entries.dataset.stream}?after=${entries.dataset.after}`);
  source.addEventListener("message", ({ data, lastEventId }) => {
    clearTimeout(warning);
    warning = undefined;
    cutOff.hidden = true;
    keepingToEnd(root, () => apply(JSON.parse(data)));
    entries.dataset.after = lastEventId;
  });
  source.addEventListener("error", () => {
    // Streams also end on purpose, and are back before this shows.
    warning ??= setTimeout(() => keepingToEnd(root, () => (cutOff.hidden = false)), 3000);
    if (source?.readyState === EventSource.CLOSED) setTimeout(listen, 3000);
  });
}

/** @param {string} message Empty for none. */
function complain(message) {
  if (problem) keepingToEnd(root, () => Object.assign(problem, { textContent: message, hidden: !message }));
}

/** The page that answers, or nothing once the reason has been shown. @param {string} url @param {RequestInit} [options] */
async function request(url, options) {
  try {
    const response = await fetch(url, options);
    const page = parse(await response.text());
    const reason = page.querySelector("[role=alert]") ?? page.querySelector("main p");
    if (new URL(response.url).pathname === "/sign-in") complain("You are signed out. Copy what you typed, then reload the page.");
    else if (!response.ok) complain(reason?.textContent || `That did not work (${response.status}). Try again.`);
    else return (complain(""), page);
  } catch {
    complain("Belayer did not answer. Try again: nothing is done twice.");
  }
  return undefined;
}

/** @param {HTMLFormElement} form @param {HTMLElement | null} button */
async function send(form, button) {
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  const sent = box?.value ?? "";
  form.setAttribute("aria-busy", "true");
  const page = await request(form.action, { method: "POST", body });
  form.removeAttribute("aria-busy");
  if (!page) return;
  if (form === composer && box) {
    // What was typed in the meantime stays.
    if (box.value.startsWith(sent)) box.value = box.value.slice(sent.length);
    form.querySelector("[name=key]")?.replaceWith(page.querySelector("#composer [name=key]") ?? "");
    root.scrollTop = root.scrollHeight;
  } else if (document.activeElement === document.body || form.contains(document.activeElement)) {
    now?.focus({ preventScroll: true });
  }
}

/** @param {HTMLAnchorElement} link */
async function showEarlier(link) {
  const url = link.href;
  const page = await request(url);
  if (!page || !entries || link.href !== url || !link.isConnected) return;
  const [further, fromEnd] = [page.querySelector("#earlier"), root.scrollHeight - root.scrollTop];
  entries.prepend(...(page.querySelector("#entries")?.children ?? []));
  if (further) link.href = further.getAttribute("href") ?? "";
  else link.remove();
  hideRepeatedLines();
  entries.focus({ preventScroll: true });
  root.scrollTop = root.scrollHeight - fromEnd;
}

// On a touch screen there is no Shift, so Enter stays a line break.
box?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  if (!event.repeat) composer?.requestSubmit();
});

if (now) {
  document.querySelector(".chat")?.addEventListener("submit", (event) => {
    event.preventDefault();
    if (!(event instanceof SubmitEvent && event.target instanceof HTMLFormElement)) return;
    if (!event.target.hasAttribute("aria-busy")) void send(event.target, event.submitter);
  });
  document.getElementById("earlier")?.addEventListener("click", (event) => {
    event.preventDefault();
    if (event.target instanceof HTMLAnchorElement) void showEarlier(event.target);
  });
  document.addEventListener("visibilitychange", listen);
  hideRepeatedLines();
  root.scrollTop = root.scrollHeight;
  listen();
} else {
  box?.focus();
}
