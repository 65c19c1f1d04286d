import { Program, python } from "./programs.mjs";
import { loopbackCertificate } from "./site.mjs";
import { eventually } from "./waiting.mjs";

/** aiosmtpd on loopback, with STARTTLS and a password. A server started with `env` sends its mail there. */
export async function startMailServer(t) {
  const { key, cert } = await loopbackCertificate(t);
  const password = "p@ss/word #1";
  const program = new Program(t, ...python("smtp_server.py", cert, key, "belayer", password));
  const [, port] = await program.printed(/"port": (\d+)\}/);
  let linesRead = 1;
  return {
    env: {
      BELAYER_SMTP_URL: `smtp://belayer:${encodeURIComponent(password)}@127.0.0.1:${port}?tls=required`,
      BELAYER_MAIL_FROM: "Belayer <belayer@example.com>",
      SSL_CERT_FILE: cert,
    },
    /** Waits for the next mail, as `{to, headers, body}`. */
    async next() {
      const index = linesRead++;
      return JSON.parse(await eventually("a mail", () => program.stdout.split("\n").slice(0, -1)[index]));
    },
  };
}
