"""An issuer and its certificates, made for one test."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Issuer:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.file, self.cert, self.key = (str(folder / name) for name in ("ca.crt", "tls.crt", "tls.key"))
        signs = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self._sign(self.file, "issuer", self._key, (x509.BasicConstraints(True, None), True), (signs, True))
        self.issue()

    def issue(self, passphrase=None):
        """Writes a new `cert` and `key`, and gives the serial number."""
        key = ec.generate_private_key(ec.SECP256R1())
        cover = (
            serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
        )
        with open(self.key, "wb") as file:
            file.write(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, cover))
        names = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
        return self._sign(self.cert, "board", key, (x509.SubjectAlternativeName(names), False))

    def trust(self):
        return ssl.create_default_context(cafile=self.file)

    def _sign(self, path, name, key, *extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        issuer, subject = (x509.Name.from_rfc4514_string(f"CN={one}") for one in ("issuer", name))
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(issuer, subject, key.public_key(), serial, now - day, now + day)
        for extension, is_critical in (
            *extensions,
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), False),
        ):
            builder = builder.add_extension(extension, is_critical)
        with open(path, "wb") as file:
            file.write(builder.sign(self._key, hashes.SHA256()).public_bytes(_PEM))
        return serial
