// The only way that text gets into a card: as text, with hidden characters spelled out.

/** All that the server's `is_hidden` covers, by Unicode's own classes. Emoji keep their presentation selector. */
const HIDDEN = /(?!\n|\t|\uFE0F)[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** @typedef {Node | string | false | undefined} Child */

/** @param {string} text */
export function reveal(text) {
  return text.replace(HIDDEN, (hidden) => `⟨U+${hidden.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`);
}

/**
 * Replaces what an element holds. Leaves it alone if it would read the same, so that a screen reader stays quiet.
 * @param {HTMLElement} target
 * @param {string} text
 */
export function setText(target, text) {
  const shown = reveal(text);
  if (target.textContent !== shown) target.textContent = shown;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children) if (child) made.append(typeof child === "string" ? reveal(child) : child);
  return made;
}

/**
 * @param {string} label
 * @param {string} look
 * @param {() => void} press
 */
export function button(label, look, press) {
  const made = element("button", { type: "button", class: look }, label);
  // The second click of a double click could land on a request that has just moved under the pointer.
  made.addEventListener("click", ({ detail }) => detail < 2 && press());
  return made;
}

/** @param {unknown} error */
export function wordsOf(error) {
  return error instanceof Error ? error.message : String(error);
}
