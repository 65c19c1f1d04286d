/** The ways in which a secret could be written down and still be used. */
function spellings(secret) {
  // A token is as good without its prefix.
  const text = secret.replace(/^blr_[a-z]+_/, "");
  const found = [text, encodeURIComponent(text), text.replaceAll(" ", "+"), Buffer.from(text).toString("hex")];
  if (/^[\w-]+$/.test(text)) {
    const bits = Buffer.from(text, "base64url");
    // In either byte order, since a sign-in's id is a number.
    found.push(bits.toString("hex"), bits.reverse().toString("hex"));
  }
  return found;
}

/** Gathers the secrets that a test comes across, to search for them later. */
export class Secrets {
  #kinds = new Map();

  add(kind, secret) {
    if (!(secret?.length >= 16)) throw new Error(`The ${kind} is missing, or so short that it could match by chance`);
    this.#kinds.set(secret, kind);
    return secret;
  }

  /** The kind of each secret gathered. */
  get kinds() {
    return [...this.#kinds.values()];
  }

  get values() {
    return [...this.#kinds.keys()];
  }

  /** The kind of each secret that `text` holds. */
  foundIn(text) {
    const haystack = text.toLowerCase();
    const holds = (secret) => spellings(secret).some((spelling) => haystack.includes(spelling.toLowerCase()));
    return this.values.filter(holds).map((secret) => this.#kinds.get(secret));
  }
}
