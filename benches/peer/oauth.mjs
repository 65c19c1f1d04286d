// The peer's authorization server: oidc-provider, with opaque access tokens and rotating refresh tokens.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import Provider, { errors } from "oidc-provider";
import { Adapter } from "./database.mjs";

const ISSUER = `http://127.0.0.1:${process.env.PORT}`;
export const RESOURCE = `${ISSUER}/mcp`;
const RESOURCE_SERVER = { scope: "mcp", audience: RESOURCE, accessTokenFormat: "opaque" };
const MONTH = 30 * 24 * 3600;

export const provider = new Provider(ISSUER, {
  adapter: Adapter,
  routes: { token: "/oauth/token", registration: "/oauth/register" },
  // Required, though no ID token is issued.
  jwks: { keys: [generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ format: "jwk" })] },
  clientDefaults: { id_token_signed_response_alg: "ES256" },
  cookies: { keys: [randomUUID()] },
  responseTypes: ["code"],
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  // An account is "user@workspace".
  extraTokenClaims: (_, token) => ({ workspace: Number(token.accountId.split("@")[1]) }),
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  expiresWithSession: () => false,
  ttl: { AccessToken: 3600, RefreshToken: MONTH, Grant: MONTH },
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true, issueRegistrationAccessToken: false },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo(_, resource) {
        if (resource !== RESOURCE) throw new errors.InvalidTarget();
        return RESOURCE_SERVER;
      },
    },
  },
});
provider.on("server_error", (_, error) => console.error(error));

/** What consent and a code exchange would leave behind, as "access refresh client_id". @param {number} workspace */
export async function newGrant(workspace) {
  const [clientId, accountId] = [randomUUID(), `owner@${workspace}`];
  await new Adapter("Client").upsert(clientId, {
    client_id: clientId,
    token_endpoint_auth_method: "none",
    redirect_uris: ["https://client.example/callback"],
    grant_types: ["authorization_code", "refresh_token"],
  });
  const grant = new provider.Grant({ accountId, clientId });
  grant.addResourceScope(RESOURCE, "mcp");
  const client = await provider.Client.find(clientId);
  const shared = { accountId, client, grantId: await grant.save(), gty: "authorization_code", scope: "mcp" };
  const resourceServer = new provider.ResourceServer(RESOURCE, RESOURCE_SERVER);
  const access = await new provider.AccessToken({ ...shared, resourceServer }).save();
  const refresh = await new provider.RefreshToken({ ...shared, resource: RESOURCE, rotations: 0 }).save();
  return `${access} ${refresh} ${clientId}`;
}
