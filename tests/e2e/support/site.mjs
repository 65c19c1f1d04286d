import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:https";
import { join } from "node:path";

import { defer, tempDir } from "./lifetime.mjs";
import { Program, installed } from "./programs.mjs";

/** The paths of a new key and self-signed certificate for 127.0.0.1. */
export async function loopbackCertificate(t) {
  const dir = await tempDir(t);
  const [key, cert] = [join(dir, "key.pem"), join(dir, "cert.pem")];
  const args = [
    ...["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=127.0.0.1"],
    ...["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE", "-keyout", key, "-out", cert],
  ];
  await new Program(t, installed("openssl"), args).output();
  return { key, cert };
}

/** An app maker's https site, on loopback. A server started with `env` may reach it, and trusts no other. */
export async function publishingSite(t) {
  const { key, cert } = await loopbackCertificate(t);
  const documents = new Map();
  const requests = [];
  const server = createServer({ key: await readFile(key), cert: await readFile(cert) }, ({ url }, response) => {
    requests.push(url);
    response.writeHead(documents.has(url) ? 200 : 404, { "content-type": "application/json" }).end(documents.get(url));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(t, () => server.close().closeAllConnections());

  const origin = `https://127.0.0.1:${server.address().port}`;
  return {
    origin,
    requests,
    env: { BELAYER_OUTBOUND_NETWORKS: "127.0.0.1", SSL_CERT_FILE: cert },
    /** Returns the client's id. */
    publishClient(path, metadata) {
      documents.set(path, JSON.stringify({ client_id: origin + path, ...metadata }));
      return origin + path;
    },
  };
}
