import { randomUUID } from "node:crypto";

/** The storage that the official client asks of its host, in memory. */
export class OAuthProvider {
  saved = {};
  /** Where the client last asked to send its user. */
  authorizationUrl;

  constructor(redirectUrl, metadata) {
    this.redirectUrl = redirectUrl;
    this.clientMetadata = {
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
      token_endpoint_auth_method: "none",
      ...metadata,
    };
  }

  state = () => (this.saved.state = randomUUID());
  clientInformation = () => this.saved.client;
  saveClientInformation = (client) => void (this.saved.client = client);
  tokens = () => this.saved.tokens;
  saveTokens = (tokens) => void (this.saved.tokens = tokens);
  codeVerifier = () => this.saved.verifier;
  saveCodeVerifier = (verifier) => void (this.saved.verifier = verifier);
  discoveryState = () => this.saved.discovery;
  saveDiscoveryState = (discovery) => void (this.saved.discovery = discovery);
  redirectToAuthorization = (url) => void (this.authorizationUrl = url);

  invalidateCredentials(scope) {
    if (scope === "all") this.saved = {};
    else delete this.saved[scope];
  }
}
