// Approvals and questions, as every card draws them.
import { callTool, openLink } from "./bridge.js";
import { button, element, setText, wordsOf } from "./elements.js";
import { Poller } from "./polling.js";

/**
 * @typedef {object} Approval
 * @property {string} approvalId
 * @property {string} sessionId
 * @property {string} deviceName
 * @property {string} tool
 * @property {string} command
 * @property {string} [diff]
 * @property {boolean} [diffTruncated]
 * @property {string} [reason]
 * @property {string} requestedBy
 * @property {string} [requestedVia]
 * @property {{ level: string, reasons: string[] }} risk
 * @property {string[]} allowedResponses
 * @property {string} url
 *
 * @typedef {{ id: string, text: string, options: string[], multiple: boolean }} Asked
 * @typedef {{ requestId: string, sessionId: string, deviceName: string, questions: Asked[] }} Question
 * @typedef {{ status: string, decidedBy?: string }} Standing
 */

/** So that a click aimed at what was there before does not decide a request that nobody has read. */
const ARMING_MS = 500;
const CHECKS_PER_POLL = 5;

/** @type {Record<string, string>} */
const VERDICTS = { approved: "Allowed", denied: "Denied", answered: "Answered", expired: "Expired", cancelled: "Cancelled" };

/** One approval or question, from pending to settled. */
export class RequestView {
  open = true;
  /** Called once the user has acted. */
  onAct = () => {};
  controls = element("fieldset", { class: "stack", disabled: "" });
  notice = element("p", { role: "status", tabindex: "-1" });
  element = element("div", { class: "stack" }, this.controls, this.notice);

  /**
   * @param {string} requestId
   * @param {string} sessionId
   */
  constructor(requestId, sessionId) {
    this.ids = { requestId, sessionId };
    setTimeout(() => (this.controls.disabled = false), ARMING_MS);
  }

  /**
   * @param {string} look
   * @param {string} text
   */
  say(look, text) {
    this.notice.className = `notice ${look}`;
    setText(this.notice, text);
  }

  /** @param {Standing} standing */
  settle({ status, decidedBy }) {
    if (status === "pending") return;
    this.open = false;
    this.controls.remove();
    this.say(status, `${VERDICTS[status] ?? status}${decidedBy ? ` by ${decidedBy}` : ""}`);
  }

  /**
   * @param {string} tool
   * @param {object} args
   */
  async send(tool, args) {
    this.controls.disabled = true;
    try {
      const { status = "answered" } = await callTool(tool, args);
      if (this.open) this.settle({ status });
    } catch (error) {
      if (this.open) this.say("failed", wordsOf(error));
    }
    this.controls.disabled = false;
    // The button that had the focus was disabled or is gone.
    if (document.hasFocus() && document.activeElement === document.body) this.notice.focus();
    this.onAct();
  }
}

/** @param {string} line */
function diffLine(line) {
  return element("span", { class: line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "" }, line);
}

/** A sentence whose backticks mark code. @param {string} sentence */
function withCode(sentence) {
  return sentence.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

/** @param {Approval} approval */
export function approvalView(approval) {
  const { approvalId, tool, diff, risk, reason, requestedBy, requestedVia, allowedResponses, url } = approval;
  const view = new RequestView(approvalId, approval.sessionId);
  view.element.prepend(element("div", { class: "stack" },
    tool !== "shell" && element("p", { class: "hint" }, `Wants to ${tool.replaceAll("_", " ")}:`),
    element("pre", { class: "command" }, approval.command),
    diff && element("pre", { class: "diff" }, ...diff.replace(/\n$/, "").split("\n").map(diffLine)),
    element("p", {}, element("span", { class: `badge ${risk.level}` }, `${risk.level} risk`), " ", ...withCode(risk.reasons.join(" "))),
    element("div", { class: "hint" },
      element("p", {}, "Asked by ", element("bdi", {}, requestedBy), requestedVia && " through ", element("bdi", {}, requestedVia)),
      reason && element("p", {}, "Stated reason: ", element("bdi", {}, reason)),
    ),
  ));

  const respond = (/** @type {string} */ response) => () => view.send("respond_to_approval", { approvalId, response });
  const openPage = async () => {
    const opened = await openLink(url);
    if (view.open) view.say("", `${opened ? "Waiting for the decision at" : "To decide, open"} ${url}`);
    view.onAct();
  };
  const actions = element("div", { class: "actions" });
  const explain = (/** @type {string} */ why) => view.controls.append(element("p", { class: "hint" }, why));
  view.controls.append(actions);
  if (allowedResponses.length === 0) {
    actions.append(button("Open in Belayer", "", openPage));
    explain("This connection can only read.");
  } else if (allowedResponses.includes("once") && !approval.diffTruncated) {
    actions.append(button("Allow", "primary", respond("once")), button("Deny", "danger", respond("deny")));
  } else {
    actions.append(button("Allow", "primary leaves", openPage), button("Deny", "danger", respond("deny")));
    const why = approval.diffTruncated ? "The change is too long to show here" : "This is above what this app may approve";
    explain(`${why}, so Allow opens Belayer.`);
  }
  return view;
}

/**
 * @param {Asked} asked
 * @param {string} group A name for its choices that no other question in the card has.
 */
function questionField({ id, text, options, multiple }, group) {
  const choices = options.map(() => element("input", { type: multiple ? "checkbox" : "radio", name: group }));
  const label = options.length > 0 ? "Or type your own" : "Your answer";
  const own = element("input", { "type": "text", "aria-label": label, "placeholder": label, "maxlength": "10000" });
  if (!multiple) {
    own.addEventListener("input", () => choices.forEach((choice) => (choice.checked = false)));
    for (const choice of choices) choice.addEventListener("change", () => (own.value = ""));
  }
  const labels = options.map((option, at) => element("label", { class: "choice" }, choices[at], element("span", {}, option)));
  return {
    id,
    own,
    fieldset: element("fieldset", { class: "question" }, element("legend", {}, text), ...labels, own),
    answers: () => [...options.filter((_, at) => choices[at].checked), own.value.trim()].filter(Boolean),
  };
}

/** @param {Question} question */
export function questionView({ requestId, sessionId, questions }) {
  const view = new RequestView(requestId, sessionId);
  const fields = questions.map((asked, at) => questionField(asked, `${requestId}-${at}`));
  const answer = () => {
    const blank = fields.find((field) => field.answers().length === 0);
    if (blank) {
      view.say("failed", "Each question needs an answer.");
      blank.fieldset.querySelector("input")?.focus();
      return;
    }
    view.send("answer_question", { requestId, answers: Object.fromEntries(fields.map((field) => [field.id, field.answers()])) });
  };
  // Not a form: hosts' sandboxes may forbid submitting one.
  for (const { own } of fields) own.addEventListener("keydown", ({ key, isComposing }) => key === "Enter" && !isComposing && answer());
  view.controls.append(
    ...fields.map((field) => field.fieldset),
    element("div", { class: "actions" }, button("Answer", "primary", answer)),
    element("p", { class: "hint" }, "An answer never approves a command."),
  );
  view.element.prepend(element("div", { class: "asked" }, ...questions.map(({ text }) => element("p", {}, text))));
  return view;
}

/**
 * Draws a list of requests, and follows them until each is settled.
 * @param {{ device: string, view: RequestView }[]} requests
 * @param {boolean} more Whether the list has another page.
 */
export function drawRequests(requests, more) {
  if (requests.length === 0) return;
  const card = element("main", {},
    ...requests.map(({ device, view }) => element("section", { class: "stack" }, element("h2", {}, device), view.element)),
    more && element("section", { class: "hint" }, "More are waiting in Belayer’s inbox."),
  );
  document.body.append(card);

  // A few at a time, in rotation, so that a long list does not flood the host.
  let waiting = requests.map(({ view }) => view);
  const poller = new Poller(card, async () => {
    const due = waiting.splice(0, CHECKS_PER_POLL);
    waiting.push(...due);
    await Promise.all(due.map(async (view) => view.settle((await callTool("get_session_live", view.ids)).request)));
    waiting = waiting.filter((view) => view.open);
    return waiting.length > 0;
  });
  for (const view of waiting) view.onAct = () => poller.hurry();
}
