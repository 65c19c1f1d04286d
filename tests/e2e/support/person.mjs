import { fill, openPage, submit } from "./browser.mjs";

export const OWNER = { email: "owner@example.com", password: "a long walk up the north ridge" };

/** Someone at a browser. Each action starts from the page that is open, and uses only its forms' public field names. */
export class Person {
  static async at(browser, account, pageOptions) {
    return Object.assign(new Person(), account, await openPage(browser, pageOptions));
  }

  get path() {
    return new URL(this.page.url()).pathname;
  }

  async setUp(workspace) {
    await this.#enter({ email: this.email, password: this.password, workspace });
  }

  async signIn({ email = this.email, password = this.password } = {}) {
    await this.#enter({ email, password });
  }

  /** `choices` may hold `workspace`, `access` and `approve`. */
  async consent({ decision = "allow", ...choices } = {}) {
    await fill(this.page, choices);
    await this.#press("decision", decision);
  }

  async respond(response) {
    await this.#press("response", response);
  }

  /** Revokes the only connection that Settings → Remote MCP lists. */
  async revoke() {
    await submit(this.page, () => this.page.locator('form[action$="/revoke"]').getByRole("button").click());
  }

  async #enter(fields) {
    await fill(this.page, fields);
    await submit(this.page, () => this.page.locator('[name="password"]').press("Enter"));
  }

  async #press(name, value) {
    await submit(this.page, () => this.page.locator(`[name="${name}"][value="${value}"]`).click());
  }
}
