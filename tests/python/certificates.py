"""Certificates for the servers that tests start."""

import subprocess


def certify(folder, name, *options):
    """A certificate for loopback, and its key. Unless the options name an issuer, it is self-signed."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -addext subjectAltName=IP:127.0.0.1"
    options = "-subj", f"/CN={name}", "-out", certificate, "-keyout", key, *options
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    return certificate, key
