"""The owner key, which every changing call of the API needs."""

import secrets

from agentflowd.places import Home
from agentflowd.store import files


def owner_key(home: Home) -> str:
    if not home.owner_key.exists() or not home.owner_key.read_text().strip():
        files.replace(home.owner_key, secrets.token_hex(32).encode())
    return home.owner_key.read_text().strip()
