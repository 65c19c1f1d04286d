import { generateKeyPairSync, randomUUID } from "node:crypto";

import Provider from "oidc-provider";

import { serveHttp } from "./lifetime.mjs";

const CLIENT = { client_id: "belayer", client_secret: "a secret: with + odd % characters" };

/** The real `oidc-provider`, with its own sign-in pages. Whoever signs in as `name` has `name@example.com`. */
export class IdentityProvider {
  /** Each reply of its token endpoint. */
  issued = [];
  /** While true, it drops every connection. */
  isDown = true;
  #handler;
  #cookieKey = randomUUID();

  /** It has an address, but is down until `start`. */
  static async create(t) {
    const provider = new IdentityProvider();
    const origin = await serveHttp(t, (request, response) =>
      provider.isDown ? request.socket.destroy() : provider.#handler(request, response),
    );
    // Another site than Belayer's 127.0.0.1, so that the browser applies its SameSite rules.
    provider.issuer = origin.replace("127.0.0.1", "localhost");
    return provider;
  }

  get env() {
    return {
      BELAYER_OIDC_ISSUER: this.issuer,
      BELAYER_OIDC_CLIENT_ID: CLIENT.client_id,
      BELAYER_OIDC_CLIENT_SECRET: CLIENT.client_secret,
      BELAYER_OIDC_NAME: "Example ID",
    };
  }

  start(belayerUrl) {
    this.#run({ clients: [{ ...CLIENT, redirect_uris: [`${belayerUrl}/sso/callback`] }] });
  }

  /** As the authorization server of `resource`: clients register themselves, and get JWT access tokens. */
  startFor(resource) {
    const getResourceServerInfo = () => ({ audience: resource, scope: "", accessTokenFormat: "jwt" });
    this.#run({ features: { registration: { enabled: true }, resourceIndicators: { getResourceServerInfo } } });
  }

  /** Each start has a new signing key, and publishes no other. */
  #run(settings) {
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
    const provider = new Provider(this.issuer, {
      ...settings,
      jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
      cookies: { keys: [this.#cookieKey] },
      pkce: { required: () => true },
      claims: { email: ["email", "email_verified"] },
      ttl: { AccessToken: 3600, Grant: 3600, IdToken: 3600, Interaction: 3600, Session: 3600 },
      findAccount: (context, sub) => ({
        accountId: sub,
        claims: () => ({ sub, email: `${sub}@example.com`, email_verified: true }),
      }),
    });
    provider.use(async (context, next) => {
      await next();
      if (context.path === "/token") this.issued.push(context.body);
      // Its pages import a web font, which no test may fetch.
      context.set("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'");
    });
    this.#handler = provider.callback();
    this.isDown = false;
  }
}
