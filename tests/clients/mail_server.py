"""An SMTP server that asks for a login, and prints each message as a line of JSON. Takes its port."""

import json
import sys
from email import message_from_bytes, policy
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class Printer:
    async def handle_RCPT(
        self, _server: Any, _session: Any, envelope: Any, address: str, _options: Any
    ) -> str:
        if address.startswith("gone@"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server: Any, _session: Any, envelope: Any) -> str:
        message = message_from_bytes(envelope.content, policy=policy.default)
        shown = {
            "to": envelope.rcpt_tos,
            "headers": dict(message.items()),
            "body": message.get_content(),
        }
        print(json.dumps(shown), flush=True)
        return "250 OK"


def log_in(
    _server: Any, _session: Any, _envelope: Any, _mechanism: str, login: Any
) -> AuthResult:
    return AuthResult(
        success=(login.login, login.password) == (b"plant", b"generated password"),
        handled=False,
    )


Controller(
    Printer(),
    "127.0.0.1",
    int(sys.argv[1]),
    authenticator=log_in,
    auth_required=True,
    auth_require_tls=False,
).start()
print("ready", flush=True)
sys.stdin.read()
