// One turn of a session on one line, above the request that it waits for.
import { callTool, connect } from "./bridge.js";
import { element, setText } from "./elements.js";
import { Poller } from "./polling.js";
import { approvalView, questionView } from "./requests.js";

/**
 * @typedef {object} Turn What `get_session_live` returns. The call that opened the card may lack the last four.
 * @property {string} sessionId
 * @property {string} turnId
 * @property {string} runState
 * @property {string} [outcome]
 * @property {number} [exitCode]
 * @property {import("./requests.js").Approval} [approval]
 * @property {import("./requests.js").Question} [question]
 * @property {string} [device]
 * @property {string} [command]
 * @property {string} [latest]
 * @property {import("./requests.js").Standing} [request]
 */

/** @type {Record<string, string>} */
const STATES = {
  running: "Running",
  awaiting_approval: "Waiting on you",
  awaiting_question: "Waiting on you",
  failed: "Failed",
  denied: "Denied",
  cancelled: "Cancelled",
  expired: "Expired",
  timed_out: "Timed out",
  unknown: "Outcome unknown",
};

/**
 * @param {Turn} first
 * @param {{ device?: string, command?: string, text?: string }} args
 */
function drawTurn(first, args) {
  const device = element("h2", { class: "clip" });
  const subject = element("code", { class: "clip" });
  const state = element("span", { role: "status" });
  const latest = element("p", { class: "hint clip" });
  const slot = element("div");
  const card = element("main", {}, element("section", { class: "stack" }, element("header", {}, device, subject, state), slot, latest));
  document.body.append(card);

  /** @type {import("./requests.js").RequestView | undefined} */
  let view;
  const poller = new Poller(card, async () => {
    // The turn is named, so that a card further up the chat never shows what a later message began.
    const ids = { sessionId: first.sessionId, turnId: first.turnId, ...view?.ids };
    return show(await callTool("get_session_live", ids)).runState !== "idle";
  });

  /** @param {Turn} turn */
  function show(turn) {
    const { approval, question, exitCode } = turn;
    if (turn.request) view?.settle(turn.request);
    const waitsFor = approval?.approvalId ?? question?.requestId;
    if (waitsFor && waitsFor !== view?.ids.requestId) {
      view = approval ? approvalView(approval) : question && questionView(question);
      if (view) {
        view.onAct = () => poller.hurry();
        slot.replaceChildren(view.element);
      }
    }
    slot.className = view?.open ? "" : "settled";

    const standing = turn.outcome ?? turn.runState;
    state.className = `state ${exitCode ? "failed" : standing}`;
    setText(state, `${STATES[standing] ?? "Done"}${exitCode ? `, exit code ${exitCode}` : ""}`);
    setText(device, turn.device ?? (approval ?? question)?.deviceName ?? args.device ?? "Device");
    // A waiting command is shown whole just below.
    setText(subject, approval ? "" : (turn.command ?? args.command ?? args.text ?? ""));
    setText(latest, waitsFor ? "" : (turn.latest ?? ""));
    return turn;
  }
  show(first);
}

connect((result, args) => result.turnId && drawTurn(result, args));
