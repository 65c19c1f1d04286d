// Keeps a card current, but only while it has something to wait for and someone can see it.
import { lifetime } from "./bridge.js";
import { button, element, wordsOf } from "./elements.js";

const SHORTEST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 5000;
const PAUSE_GROWTH = 1.1;
const MAX_FAILURES = 5;

export class Poller {
  #refresh;
  #trouble = element("div", { class: "trouble", role: "status" });
  #pause = SHORTEST_PAUSE_MS;
  #failures = 0;
  #timer = 0;
  #inView = false;
  #busy = false;
  #done = false;

  /**
   * @param {HTMLElement} card
   * @param {() => Promise<boolean>} refresh Resolves to whether there is more to wait for.
   */
  constructor(card, refresh) {
    this.#refresh = refresh;
    card.append(this.#trouble);
    document.addEventListener("visibilitychange", () => this.hurry());
    new IntersectionObserver((entries) => {
      this.#inView = entries[entries.length - 1].isIntersecting;
      this.hurry();
    }).observe(card);
  }

  /** Looks now, and often for a while. */
  hurry() {
    this.#pause = SHORTEST_PAUSE_MS;
    this.#failures = 0;
    this.#poll();
  }

  async #poll() {
    clearTimeout(this.#timer);
    if (this.#busy || this.#done || !this.#inView || document.hidden || lifetime.signal.aborted) return;
    this.#busy = true;
    try {
      this.#done = !(await this.#refresh());
      this.#failures = 0;
      this.#trouble.replaceChildren();
    } catch (error) {
      this.#failures++;
      const retry = button("Try again", "", () => this.hurry());
      this.#trouble.replaceChildren(element("p", {}, `This may be out of date. ${wordsOf(error)}`), retry);
    }
    this.#busy = false;
    if (this.#failures >= MAX_FAILURES) return;
    this.#timer = setTimeout(() => this.#poll(), this.#pause * 2 ** this.#failures);
    this.#pause = Math.min(this.#pause * PAUSE_GROWTH, LONGEST_PAUSE_MS);
  }
}
