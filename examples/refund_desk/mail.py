"""Stands in for your mail service: it prints each mail as a line of JSON."""

import json
import sys


def send(to: str, subject: str, body: str) -> None:
    sys.stdout.write(json.dumps({"to": to, "subject": subject, "body": body}) + "\n")
    sys.stdout.flush()
