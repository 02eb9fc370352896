"""HTTPS: real clients, the versions on offer, files that are wrong, and renewal."""

import shutil
import signal
import socket
import ssl
import subprocess
import warnings

import pytest
import requests
import tritonclient.http as triton

from certificates import certify
from service import PATIENCE_S, Service, assert_problem, dense_inputs, dense_model, digest, until
from support import quantd
from wire import answer, chunk, head

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl program")


def flags(certificate, key):
    return "--tls-cert", certificate, "--tls-key", key


def handshake(service, context):
    plain = socket.create_connection(("127.0.0.1", service.port), timeout=PATIENCE_S)
    return context.wrap_socket(plain, server_hostname="127.0.0.1")


def trusting(certificate):
    return ssl.create_default_context(cafile=certificate)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Its clients trust only the root, so it must send the intermediate certificate too."""
    folder = tmp_path_factory.mktemp("tls")
    root, root_key = certify(folder, "root")
    middle, middle_key = certify(folder, "middle", "-CA", root, "-CAkey", root_key)
    leaf, key = certify(folder, "leaf", "-CA", middle, "-CAkey", middle_key)
    leaf.write_text(leaf.read_text() + middle.read_text())
    with Service(folder, *flags(leaf, key), "--max-upload", "1MiB") as started:
        started.http.verify = str(root)
        yield started


def test_requests_and_tritonclient_over_tls(service):
    assert service.url.startswith("https://")
    model = service.upload(dense_model(), "dense")
    assert digest(service.get(f"/models/{model}/file").content) == model
    assert service.get("/jobs", headers={"Origin": service.url}).json()["items"] == []

    x = dense_inputs(3)
    secure = {"ssl": True, "ssl_context_factory": lambda **_: trusting(service.http.verify)}
    with triton.InferenceServerClient(service.address, **secure) as client:
        result = client.infer("dense", [triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x)])
    assert result.as_numpy("y").shape == (3, 32)


def test_a_body_is_refused_in_mid_stream_over_tls(service):
    assert_problem(service.post("/models", 413, data=bytes(8 << 20)), "too_large")
    with handshake(service, trusting(service.http.verify)) as connection:
        connection.sendall(head("POST", "/models", Transfer_Encoding="chunked") + chunk(bytes((1 << 20) + 1)))
        assert answer(connection)[0] == 413


def test_only_modern_tls_is_spoken(service):
    def negotiate(version, ciphers="ALL"):
        context = trusting(service.http.verify)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            context.minimum_version = context.maximum_version = version
        context.set_ciphers(f"{ciphers}:@SECLEVEL=0")
        with handshake(service, context) as connection:
            return connection.version()

    assert negotiate(ssl.TLSVersion.TLSv1_3) == "TLSv1.3"
    assert negotiate(ssl.TLSVersion.TLSv1_2) == "TLSv1.2"
    for old in (ssl.TLSVersion.TLSv1_1,), (ssl.TLSVersion.TLSv1_2, "ECDHE-ECDSA-AES128-SHA"):
        with pytest.raises((ssl.SSLError, ConnectionError)):
            negotiate(*old)
    with pytest.raises(requests.ConnectionError):
        service.http.get(f"http://{service.address}/healthz")


def test_health_needs_no_word_of_tls(service):
    quantd("health", "--listen", service.address)


def test_wrong_files_stop_the_start_and_are_named(tmp_path):
    def refusal(*options, status=1):
        return quantd("serve", "--listen", "127.0.0.1:0", "--data", tmp_path / "data", *options, status=status).stderr

    certificate, key = certify(tmp_path, "first")
    _, other_key = certify(tmp_path, "second")
    absent, locked = tmp_path / "absent", tmp_path / "locked.key"
    subprocess.run(["openssl", "pkey", "-in", key, "-aes128", "-passout", "pass:word", "-out", locked], check=True)
    assert "go together" in refusal("--tls-cert", certificate, status=2)
    assert "go together" in refusal("--tls-key", key, status=2)
    for files, cause in [
        ((absent, key), f"the certificate file {absent}: cannot read it: No such file"),
        ((certificate, absent), f"the key file {absent}: cannot read it: No such file"),
        ((key, certificate), f"the certificate file {key}: it must hold a certificate"),
        ((certificate, certificate), f"the key file {certificate}: it must hold a private key"),
        ((certificate, locked), "no password"),
        ((certificate, other_key), f"{other_key} does not match"),
    ]:
        assert cause in refusal(*flags(*files))
    assert not (tmp_path / "data").exists()


def test_sighup_renews_the_certificate_for_new_connections(tmp_path):
    old, new = certify(tmp_path, "old"), certify(tmp_path, "new")
    both = tmp_path / "both.pem"
    both.write_text(old[1].read_text() + old[0].read_text())
    with Service(tmp_path, *flags(both, both)) as service, handshake(service, trusting(old[0])) as earlier:
        both.write_text(new[0].read_text() + old[1].read_text())
        service.process.send_signal(signal.SIGHUP)
        until(lambda: "the old certificate stays in use: the key in" in service.log())
        handshake(service, trusting(old[0])).close()

        both.write_text(new[0].read_text() + new[1].read_text())
        service.process.send_signal(signal.SIGHUP)
        until(lambda: "certificate reloaded" in service.log())
        service.get("/jobs", verify=new[0])
        earlier.sendall(head("GET", "/jobs"))
        assert answer(earlier)[0] == 200
