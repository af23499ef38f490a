"""Mutual TLS between hosts.

Each broker makes a key that never leaves its memory, and trusts only the certificates that its parent and
its children published at start-up. There is no authority, and no name to check.
"""

import os
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Identity:
    """A key and its self-signed certificate."""

    def __init__(self, rank: int) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"lwj rank {rank}")])
        certificate = x509.CertificateBuilder(
            issuer_name=name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            # It is pinned, so dates could only make trouble for a host whose clock is wrong.
            not_valid_before=datetime(1970, 1, 1),
            not_valid_after=datetime(9999, 12, 31),
        ).sign(key, SHA256())
        self.certificate = certificate.public_bytes(Encoding.DER)
        self._key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        self._certificate_pem = certificate.public_bytes(Encoding.PEM)

    @property
    def pem(self) -> bytes:
        """For the one key that must outlast its broker: that by which workers know the instance."""
        return self._key_pem + self._certificate_pem

    def context(self, trusted: Iterable[bytes], *, server: bool) -> ssl.SSLContext:
        """A context that presents this identity and admits only the holders of the `trusted` certificates."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=b"".join(trusted))
        with _path_to(self._certificate_pem) as certificate, _path_to(self._key_pem) as key:
            context.load_cert_chain(certificate, key)
        return context


@contextmanager
def _path_to(content: bytes) -> Iterator[str]:
    """The ssl module takes a key only from a path. This one leads to a pipe, and so to no disk."""
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as pipe:
            pipe.write(content)
        yield f"/proc/self/fd/{reading}"
