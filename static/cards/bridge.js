// A card's line to its host: JSON-RPC over postMessage, as MCP Apps defines it.
// The server joins these modules into one script, so keep each import on one line and each top-level name unique.

/**
 * @typedef {{ isError?: boolean, content?: { text?: string }[], structuredContent?: any }} ToolResult
 * @typedef {{ theme?: string, styles?: { variables?: Record<string, string | undefined> } }} HostContext
 */

/** @type {Map<number, { resolve: (result: any) => void, reject: (error: Error) => void }>} */
const unanswered = new Map();
let lastId = 0;

/** Aborted when the host is about to remove the card. */
export const lifetime = new AbortController();

/** @param {object} message */
function post(message) {
  parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

/**
 * @param {string} method
 * @param {object} params
 * @returns {Promise<any>}
 */
function askHost(method, params) {
  return new Promise((resolve, reject) => {
    unanswered.set(++lastId, { resolve, reject });
    post({ id: lastId, method, params });
  });
}

/**
 * Returns the tool's structured result, or throws its refusal.
 * @param {string} name
 * @param {object} args
 */
export async function callTool(name, args) {
  /** @type {ToolResult} */
  const result = await askHost("tools/call", { name, arguments: args });
  if (result.isError || !result.structuredContent) throw new Error(result.content?.[0]?.text ?? "No answer came.");
  return result.structuredContent;
}

/**
 * Resolves to whether the host opened it.
 * @param {string} url
 */
export function openLink(url) {
  return askHost("ui/open-link", { url }).then((result) => !result.isError, () => false);
}

/** @param {HostContext} context */
function followTheme({ theme, styles }) {
  const { style } = document.documentElement;
  if (theme) style.colorScheme = theme;
  for (const [name, value] of Object.entries(styles?.variables ?? {})) style.setProperty(name, value ?? null);
}

function reportSize() {
  const height = Math.ceil(document.body.getBoundingClientRect().height);
  post({ method: "ui/notifications/size-changed", params: { height } });
}

/**
 * Greets the host, and calls `draw` with the result and the arguments of the call that opened the card.
 * A refused call draws nothing: the assistant says why.
 * @param {(result: any, args: any) => void} draw
 */
export async function connect(draw) {
  let args = {};
  let drawn = false;

  /** @type {Map<string, (params: any) => void>} */
  const handlers = new Map(Object.entries({
    "ping": () => {},
    "ui/resource-teardown": () => lifetime.abort(),
    "ui/notifications/host-context-changed": followTheme,
    "ui/notifications/tool-input": (/** @type {{ arguments?: object }} */ input) => (args = input.arguments ?? {}),
    "ui/notifications/tool-result": (/** @type {ToolResult} */ result) => {
      if (drawn || result.isError || !result.structuredContent) return;
      drawn = true;
      draw(result.structuredContent, args);
      // A frame that its host keeps hidden until it has a size gets no ResizeObserver callback.
      reportSize();
    },
  }));

  addEventListener("message", ({ source, data }) => {
    if (source !== parent || data?.jsonrpc !== "2.0") return;
    const { id, method, params, result, error } = data;
    if (method === undefined) {
      if (error) unanswered.get(id)?.reject(new Error(error.message));
      else unanswered.get(id)?.resolve(result);
      unanswered.delete(id);
      return;
    }
    handlers.get(method)?.(params ?? {});
    if (id === undefined) return;
    post(handlers.has(method) ? { id, result: {} } : { id, error: { code: -32601, message: "Method not found" } });
  });

  const { hostContext } = await askHost("ui/initialize", {
    appInfo: { name: "belayer", version: document.documentElement.dataset.version },
    appCapabilities: { availableDisplayModes: ["inline"] },
    protocolVersion: "2026-01-26",
  });
  followTheme(hostContext ?? {});
  post({ method: "ui/notifications/initialized", params: {} });
  reportSize();
  new ResizeObserver(reportSize).observe(document.body);
}
