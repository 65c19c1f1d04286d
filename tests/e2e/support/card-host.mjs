import assert from "node:assert/strict";
import { join } from "node:path";

import { getToolUiResourceUri, isToolVisibilityModelOnly } from "@modelcontextprotocol/ext-apps/app-bridge";
import { build } from "rolldown";

import { accessibilityFaults, openPage } from "./browser.mjs";
import { eventually } from "./waiting.mjs";

const input = join(import.meta.dirname, "card-host-page.js");
const { output: [{ code: hostScript }] } = await build({ input, platform: "browser", write: false, output: { format: "iife" } });

/** A card as a chat app shows it, calling tools through the assistant's own client. */
export class Card {
  /** The name of each tool that the card has called. */
  calls = [];
  #inFlight = 0;

  /** Calls the tool, and opens the card that the tool's listing names, whatever the result. */
  static async open(browser, { client }, name, args = {}, { opensLinks = true } = {}) {
    const { tools } = await client.listTools();
    const listed = (wanted) => tools.find((tool) => tool.name === wanted);
    const { contents: [{ text: html }] } = await client.readResource({ uri: getToolUiResourceUri(listed(name)) });
    const result = await client.callTool({ name, arguments: args });

    const card = Object.assign(new Card(), await openPage(browser), { result, opened: result.structuredContent });
    await card.page.clock.install();
    await card.page.exposeFunction("callTool", async (json) => {
      const call = JSON.parse(json);
      assert.ok(!isToolVisibilityModelOnly(listed(call.name)), `A card may not call ${call.name}`);
      card.calls.push(call.name);
      card.#inFlight++;
      return client.callTool(call).finally(() => card.#inFlight--);
    });
    await card.page.setContent("<!doctype html><title>Chat</title>");
    await card.page.addScriptTag({ content: hostScript });
    await card.page.evaluate((options) => globalThis.mount(options), { html, args, result, opensLinks });
    [card.frame] = card.page.mainFrame().childFrames();
    return card;
  }

  text() {
    return this.frame.locator("body").innerText();
  }

  shows(text) {
    return this.frame.getByText(text).filter({ visible: true }).first().waitFor();
  }

  button(name) {
    return this.frame.getByRole("button", { name, exact: true });
  }

  /** The addresses that the card has asked its host to open. */
  links() {
    return this.page.evaluate("links");
  }

  /** Waits until a minute can pass on the card's clock, three times running, with no call. */
  async fallsQuiet() {
    let quiet = 0;
    await eventually("the card to stop polling", async () => {
      const before = this.calls.length;
      await this.page.clock.fastForward(60_000);
      await this.page.evaluate("bridge.request({ method: 'ping' })");
      quiet = this.calls.length === before && this.#inFlight === 0 ? quiet + 1 : 0;
      return quiet === 3;
    });
  }

  /** Checks that all of it is in view and accessible, on a phone in the dark and on a desktop in the light. */
  async review(name) {
    for (const [width, theme] of [[390, "dark"], [1280, "light"]]) {
      await this.page.setViewportSize({ width, height: 800 });
      await this.page.evaluate(`setTheme("${theme}")`);
      await eventually(`the ${name} card to fit its frame in the ${theme} theme`, () =>
        this.frame.evaluate(`getComputedStyle(document.body).colorScheme === "${theme}" && !document.querySelector(":disabled")
          && Math.ceil(document.body.getBoundingClientRect().height) === innerHeight
          && [...document.querySelectorAll("html, main, pre")].every((box) => box.scrollWidth <= box.clientWidth)`));
      if (process.env.SCREENSHOTS) {
        // Chromium does not paint the part of a frame that is out of view.
        await this.page.setViewportSize({ width, height: (await this.frame.evaluate("innerHeight")) + 800 });
        await this.page.locator("iframe").screenshot({ path: join(process.env.SCREENSHOTS, `card-${name}-${width}.png`) });
      }
      assert.deepEqual(await accessibilityFaults(this.frame), [], `The ${name} card at ${width} px`);
    }
  }

  async close() {
    assert.deepEqual(this.faults, []);
    await this.page.close();
  }
}
