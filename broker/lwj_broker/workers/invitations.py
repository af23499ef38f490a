"""The invitations that still hold. The store has only their digests, so a dump of it lets nobody in."""

import secrets
from hashlib import sha256
from typing import NamedTuple

from lwj_broker.storage.store import Store

BY_HAND = ""  # The tag of those that `lwj invite` writes.
_SCHEMA = "CREATE TABLE IF NOT EXISTS invitations (digest BLOB PRIMARY KEY, tag TEXT NOT NULL, source TEXT)"


class Invited(NamedTuple):
    tag: str
    source: str | None


def digest_of(secret: bytes) -> bytes:
    return sha256(secret).digest()


class Invitations:
    def __init__(self, store: Store) -> None:
        store.declare(_SCHEMA)
        self._store = store
        self._by_digest = {
            digest: Invited(*rest) for digest, *rest in store.read("SELECT * FROM invitations")
        }

    def __len__(self) -> int:
        return len(self._by_digest)

    def count(self, tag: str) -> int:
        return sum(invited.tag == tag for invited in self._by_digest.values())

    def add(self, invited: Invited) -> str:
        """Returns the credential."""
        credential = secrets.token_urlsafe(32)
        digest = digest_of(credential.encode())
        self._by_digest[digest] = invited
        self._store.write("INSERT INTO invitations VALUES (?, ?, ?)", (digest, *invited))
        return credential

    def find(self, credential: str) -> Invited | None:
        return self._by_digest.get(digest_of(credential.encode(errors="replace")))

    def revoke(self, tag: str) -> None:
        self._by_digest = {digest: each for digest, each in self._by_digest.items() if each.tag != tag}
        self._store.write("DELETE FROM invitations WHERE tag = ?", [tag])

    def revoke_all(self) -> None:
        self._by_digest = {}
        self._store.write("DELETE FROM invitations")
