"""An SMTP server on loopback that demands STARTTLS and a password. Prints its port, then each mail, as JSON lines."""

import asyncio
import email
import email.policy
import json
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session


class Printer:
    async def handle_DATA(self, _server: SMTP, _session: Session, envelope: Envelope) -> str:
        message = email.message_from_bytes(envelope.content, policy=email.policy.strict)
        mail = {"to": envelope.rcpt_tos, "headers": dict(message), "body": message.get_content()}
        print(json.dumps(mail), flush=True)
        return "250 OK"


async def main(cert: str, key: str, user: str, password: str) -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert, key)

    def check(_server: SMTP, _session: Session, _envelope: Envelope, _method: str, given: LoginPassword) -> AuthResult:
        return AuthResult(success=given == (user.encode(), password.encode()), handled=False)

    def session() -> SMTP:
        return SMTP(
            Printer(),
            hostname="localhost",
            tls_context=tls,
            require_starttls=True,
            authenticator=check,
            auth_required=True,
        )

    server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
    print(json.dumps({"port": server.sockets[0].getsockname()[1]}), flush=True)
    await server.serve_forever()


asyncio.run(main(*sys.argv[1:]))
