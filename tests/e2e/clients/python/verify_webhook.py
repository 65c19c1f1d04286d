"""Checks a webhook's signature with the reference library, and prints its payload."""

import json
import sys

from standardwebhooks import Webhook

given = json.load(sys.stdin)
print(json.dumps(Webhook(given["secret"]).verify(given["body"], given["headers"])))
