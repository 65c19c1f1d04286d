// The page of a chat app: the official AppBridge around one sandboxed frame. `callTool` comes from card-host.mjs.
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

const CSP = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

window.mount = async ({ html, args, result, opensLinks }) => {
  const frame = Object.assign(document.createElement("iframe"), { title: "Card", sandbox: "allow-scripts" });
  frame.style.cssText = "border: 0; display: block; max-width: 680px; width: 100%";
  document.body.append(frame);

  const capabilities = { serverTools: {}, ...(opensLinks && { openLinks: {} }) };
  const bridge = new AppBridge(null, { name: "Test host", version: "1.0.0" }, capabilities, { hostContext: { theme: "light" } });
  Object.assign(window, { bridge, links: [] });
  // As JSON, since Playwright drops a key named `__proto__`.
  bridge.oncalltool = ({ name, arguments: given }) => window.callTool(JSON.stringify({ name, arguments: given }));
  bridge.onsizechange = ({ height }) => (frame.style.height = `${height}px`);
  if (opensLinks) {
    bridge.onopenlink = async ({ url }) => {
      window.links.push(url);
      return {};
    };
  }
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.srcdoc = html.replace("<head>", `<head><meta http-equiv="Content-Security-Policy" content="${CSP}">`);
  await initialized;
  await bridge.sendToolInput({ arguments: args });
  await bridge.sendToolResult(result);
  // The card takes messages in order, so it has drawn the result once it answers this.
  await bridge.request({ method: "ping" });
};

window.setTheme = (theme) => {
  document.documentElement.style.colorScheme = theme;
  window.bridge.setHostContext({ theme });
};
