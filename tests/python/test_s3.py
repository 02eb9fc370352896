"""The S3 client: against SeaweedFS for what the protocol means, and against mocks for what goes wrong."""

import contextlib
import itertools
import json
import os
import ssl
import subprocess
import threading
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import parse_qs

import pytest

import s3
from loopback import free_ports
from s3_mock import Answer, Mock, refusal
from support import QUANTD, needs_services

PROGRAMS = Path(QUANTD).parent / "tests" / "unit"
URL = "s3://bucket/key"
NO_KEYS = {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
BEGUN = Answer("<InitiateMultipartUploadResult><UploadId>a/b</UploadId></InitiateMultipartUploadResult>")
PART = Answer(headers={"ETag": '"p"'})
COMPLETED = Answer("  \n<?xml version='1.0'?><CompleteMultipartUploadResult/>")
GONE = Answer(status=204)


class Client:
    """tests/tools/ask_s3.c, with one file to put from and get to."""

    def __init__(self, folder, env):
        self.file = folder / "object"
        self.process = subprocess.Popen(
            [PROGRAMS / "ask_s3"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | env,
        )

    def close(self):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def ask(self, verb, url=URL, **terms):
        request = {"verb": verb, "url": url, "file": str(self.file), "patience_s": 60} | terms
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def do(self, verb, url=URL, **terms):
        reply = self.ask(verb, url, **terms)
        assert reply["code"] == "ok", reply
        return reply["result"]

    def fails(self, code, words, verb, url=URL, **terms):
        reply = self.ask(verb, url, **terms)
        assert reply["code"] == code, reply
        assert words in reply["message"]
        assert "secret" not in reply["message"]

    def put(self, data, url=URL, **terms):
        self.file.write_bytes(data)
        self.do("put", url, **terms)

    def get(self, url=URL, **terms):
        self.do("get", url, **terms)
        return self.file.read_bytes()


@pytest.fixture
def mock():
    with Mock() as server:
        yield server


@pytest.fixture
def issuer():
    with Mock() as server:
        yield server


@pytest.fixture
def connect(tmp_path, mock):
    with contextlib.ExitStack() as clients:

        def start(endpoint=mock.url, **variables):
            return clients.enter_context(
                contextlib.closing(Client(tmp_path, s3.aws_environment(endpoint, **variables)))
            )

        yield start


@pytest.fixture
def client(connect):
    return connect()


# A real server


@needs_services
def test_objects_with_any_key_come_back(s3_server, connect):
    client, root = connect(s3_server.endpoint), s3_server.new_url()
    keys = ["plain", "a b+c", "é/模型", "100%25", "q?x=1&y#z", "<&>\"'", "~!*()[]{}:;,@$^`|", "..."]
    for key in keys:
        client.put(key.encode(), f"{root}/{key}")
        assert s3_server.get(f"{root}/{key}") == client.get(f"{root}/{key}") == key.encode()
        assert client.do("head", f"{root}/{key}")[0][1] == len(key.encode())
    prefix = s3_server.key_of(root)
    assert sorted(client.do("list", f"{root}/")) == sorted([f"{prefix}/{key}", len(key.encode())] for key in keys)
    assert client.do("list", f"{root}/a b+") == [[f"{prefix}/a b+c", 5]]
    for key in [*keys, "never there"]:
        client.do("delete", f"{root}/{key}")
    assert s3_server.keys(root) == []


@needs_services
@pytest.mark.parametrize("size", [0, 5 << 20, (10 << 20) + 1])
def test_objects_of_any_size_come_back(s3_server, connect, rng, size):
    client, url, data = connect(s3_server.endpoint), s3_server.new_url(), rng.bytes(size)
    client.put(data, url, part_bytes=5 << 20)
    assert s3_server.get(url) == client.get(url) == data
    assert client.do("head", url)[0][1] == size


@needs_services
def test_a_real_listing_goes_past_its_first_page(s3_server, connect):
    client, root = connect(s3_server.endpoint), s3_server.new_url()
    for number in range(1003):
        client.put(b"", f"{root}/{number:04}")
    assert [key[-4:] for key, _ in client.do("list", f"{root}/")] == [f"{number:04}" for number in range(1003)]


@needs_services
def test_real_refusals_name_their_cause(s3_server, connect):
    url = s3_server.new_url()
    for verb in ["get", "head"]:
        connect(s3_server.endpoint).fails("not_found", f"{url}: there is no such object", verb, url)
        connect(s3_server.endpoint).fails("uri_failed", "no such bucket", verb, "s3://absent/key")
        connect(s3_server.endpoint, AWS_ACCESS_KEY_ID="x").fails("uri_failed", "AWS_ACCESS_KEY_ID", verb, url)
        connect(s3_server.endpoint, AWS_SECRET_ACCESS_KEY="secret").fails("uri_failed", "signature", verb, url)
    connect(s3_server.endpoint, AWS_ACCESS_KEY_ID=s3.READER_KEY_ID).fails("uri_failed", "access is denied", "put", url)


@needs_services
def test_the_suite_of_blob_stores_passes(s3_server):
    suite = [PROGRAMS / "test_blobs", s3_server.new_url()]
    done = subprocess.run(suite, env=os.environ | s3_server.env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert s3_server.keys(suite[1])


# Requests


def test_keys_go_out_as_they_are_under_the_endpoints_path(mock, connect):
    mock.otherwise = Answer()
    client = connect(AWS_ENDPOINT_URL_S3="", AWS_ENDPOINT_URL=f"{mock.url}/gate/", AWS_SESSION_TOKEN="token\n")
    client.put(b"data", "s3://bucket//a/../b/./c\n")
    assert mock.lines() == ["PUT /gate/bucket//a/../b/./c%0A"]
    assert mock.requests[0].is_signed_by()
    assert mock.requests[0].headers["x-amz-security-token"] == "token"


@pytest.mark.parametrize("url", ["s3://bucket", "s3://bucket/", "s3://", "s3://../a", "s3://me:secret@b/k", "bucket/k"])
def test_what_names_no_object_is_not_sent(mock, client, url):
    client.fails("invalid_request", "", "delete", url)
    assert mock.requests == []


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        (NO_KEYS, "there are no credentials"),
        ({"AWS_ACCESS_KEY_ID": ""}, "AWS_ACCESS_KEY_ID must be set"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "AWS_SECRET_ACCESS_KEY must be set"),
        (NO_KEYS | {"AWS_WEB_IDENTITY_TOKEN_FILE": "token"}, "AWS_ROLE_ARN must be set"),
        (NO_KEYS | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "ftp://127.0.0.1/"}, "must use https"),
        ({"AWS_ENDPOINT_URL_S3": "127.0.0.1:9000"}, "AWS_ENDPOINT_URL_S3 must be a URL"),
        ({"AWS_ENDPOINT_URL_S3": "http://me:secret@127.0.0.1"}, "no user"),
        ({"AWS_REGION": "", "AWS_DEFAULT_REGION": "a/b"}, "AWS_DEFAULT_REGION is 'a/b'"),
        ({"AWS_CA_BUNDLE": "/absent"}, "cannot be read"),
        ({"AWS_MAX_ATTEMPTS": "0"}, "from 1 up"),
    ],
)
def test_wrong_variables_are_named(connect, variables, words):
    connect(**variables).fails("invalid_config", words, "create")


def test_a_private_authority_is_trusted_only_if_named(connect, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = ["-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=mock", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Mock(tls) as server:
        server.otherwise = Answer("data")
        connect(server.url).fails("uri_failed", "certificate", "get")
        assert connect(server.url, AWS_CA_BUNDLE=str(certificate)).get() == b"data"


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (refusal(403, "RequestTimeTooSkewed"), "clock"),
        (refusal(403, "AccessDenied", f"not with {s3.SECRET}"), "access is denied"),
        (refusal(400, "ExpiredToken"), "expired"),
        (refusal(301, "PermanentRedirect", headers={"x-amz-bucket-region": "us-west-2"}), "region us-west-2"),
        (refusal(400, "AuthorizationHeaderMalformed", more="<Region>us-west-2</Region>"), "region us-west-2"),
        (refusal(400, "Novel", "It says why."), "Novel: It says why."),
        (Answer("<html>nothing here", 404), "answered 404"),
    ],
)
def test_a_refusal_is_explained_and_not_repeated(mock, client, answer, words):
    mock.otherwise = answer
    client.fails("uri_failed", words, "get")
    assert len(mock.requests) == 1


# Trying again


@pytest.mark.parametrize(
    "trouble", [None, refusal(503, "SlowDown"), refusal(400, "RequestTimeout"), Answer(status=500), Answer(status=429)]
)
def test_passing_trouble_is_outlasted(mock, client, trouble):
    mock.script = [trouble, trouble, Answer()]
    client.put(b"data")
    assert [(request.body, request.is_signed_by()) for request in mock.requests] == [(b"data", True)] * 3


def test_tries_come_to_an_end(mock, connect):
    mock.otherwise = refusal(503, "SlowDown")
    connect(AWS_MAX_ATTEMPTS="3").fails("unavailable", "SlowDown", "get")
    assert len(mock.requests) == 3
    connect().fails("unavailable", "SlowDown", "get", patience_s=0.1)


def test_a_server_that_is_down_or_silent_is_unavailable(mock, connect):
    connect(f"http://127.0.0.1:{free_ports(1)[0]}").fails("unavailable", "127.0.0.1", "get", patience_s=0)
    over = threading.Event()
    mock.otherwise = lambda _: over.wait() and None
    connect().fails("unavailable", "silent", "get", patience_s=0, stall_s=0.2)
    over.set()


def test_a_pause_can_be_cancelled(mock, client, tmp_path):
    sign = tmp_path / "sign"
    mock.otherwise = lambda _: threading.Timer(0.1, sign.touch).start() or Answer("", 503, {"Retry-After": 3600})
    client.fails("unavailable", "cancelled", "get", patience_s=3600, cancel_if=str(sign))


def test_a_download_goes_on_where_it_broke_off(mock, client):
    tag = {"ETag": '"v1"'}
    mock.script = [
        Answer("0123456789", 200, tag, cut_at=3),
        Answer("3456789", 206, tag | {"Content-Range": "bytes 3-9/10"}, cut_at=2),
        refusal(503, "SlowDown"),
        Answer("0123456789", 200, tag),
    ]
    assert client.get() == b"0123456789"
    assert [request.headers.get("range") for request in mock.requests] == [None, "bytes=3-", "bytes=5-", "bytes=5-"]


@pytest.mark.parametrize(
    ("rest", "code", "words"),
    [
        (Answer("defghij", 206, {"ETag": '"v2"', "Content-Range": "bytes 3-9/10"}), "unavailable", "replaced"),
        (Answer("", 200, {"ETag": '"v2"'}), "unavailable", "replaced"),
        (refusal(416, "InvalidRange"), "unavailable", "replaced"),
        (Answer("456789", 206, {"ETag": '"v1"', "Content-Range": "bytes 4-9/10"}), "uri_failed", "another part"),
    ],
)
def test_a_download_is_not_spliced(mock, client, rest, code, words):
    mock.script = [Answer("0123456789", 200, {"ETag": '"v1"'}, cut_at=3), rest]
    client.fails(code, words, "get")
    assert client.file.read_bytes() == b"012"


def test_a_full_disk_ends_a_download(mock, client):
    mock.otherwise = Answer("data")
    client.fails("disk_full", "cannot store", "get", file="/dev/full")
    assert len(mock.requests) == 1


def page(key, token=None):
    more = (
        ""
        if token is None
        else f"<IsTruncated>true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
    )
    contents = f"<Contents><Key>{key}</Key><Size>7</Size></Contents>"
    return Answer(f"<ListBucketResult><EncodingType>url</EncodingType>{contents}{more}</ListBucketResult>")


def test_a_listing_is_paged(mock, client):
    mock.script = [page("a+b%2B%01", "x/y="), Answer("<ListBucketResult><Contents>"), page("c&amp;d")]
    assert client.do("list", "s3://bucket") == [["a b+\x01", 7], ["c&d", 7]]
    assert mock.lines()[1:] == ["GET /bucket?continuation-token=x%2Fy%3D&encoding-type=url&list-type=2&prefix="] * 2
    mock.script = [page("a", "")]
    client.fails("uri_failed", "cut the listing short", "list")


# Parts


def test_only_the_failed_step_of_an_upload_is_repeated(mock, client):
    mock.script = [
        BEGUN,
        PART,
        refusal(500, "InternalError"),
        PART,
        refusal(200, "InternalError"),
        Answer(" "),
        COMPLETED,
    ]
    client.put(b"0123456", part_bytes=4)
    assert [request.body for request in mock.requests[:4]] == [b"", b"0123", b"456", b"456"]
    assert mock.lines()[3:] == ["PUT /bucket/key?partNumber=2&uploadId=a%2Fb", *["POST /bucket/key?uploadId=a%2Fb"] * 3]
    assert all(request.is_signed_by() for request in mock.requests)


def test_an_upload_that_the_server_has_lost_starts_again(mock, client):
    lost = refusal(404, "NoSuchUpload")
    mock.script = [BEGUN, PART, lost, lost, BEGUN, PART, PART, COMPLETED]
    client.put(b"0123456", part_bytes=4)
    assert [request.body for request in mock.requests[5:7]] == [b"0123", b"456"]


@pytest.mark.parametrize(
    ("ending", "words"),
    [([refusal(403, "AccessDenied")], "denied"), ([Answer()], "ETag"), ([PART, refusal(200, "Novel")], "Novel")],
)
def test_a_failed_upload_is_aborted(mock, client, ending, words):
    mock.script = [BEGUN, PART, *ending, GONE]
    client.file.write_bytes(b"0123456")
    client.fails("uri_failed", words, "put", part_bytes=4)
    assert mock.lines()[-1] == "DELETE /bucket/key?uploadId=a%2Fb"


def test_a_cancelled_upload_is_aborted(mock, client, tmp_path):
    sign = tmp_path / "sign"
    mock.script = [BEGUN, lambda _: sign.touch() or PART, GONE]
    client.file.write_bytes(b"0123456")
    client.fails("unavailable", "cancelled", "put", part_bytes=4, cancel_if=str(sign))
    assert mock.lines()[2:] == ["DELETE /bucket/key?uploadId=a%2Fb"]


# The blob store


def test_a_new_store_at_a_buckets_root_gets_its_format(mock, client):
    mock.script = [refusal(404, "NoSuchKey"), Answer(), Answer("2\n")]
    mock.otherwise = refusal(404, "NoSuchKey")
    assert client.do("use_store", "s3://bucket/") == ["damaged"] * 8
    assert mock.lines()[1:4] == ["PUT /bucket/FORMAT", "GET /bucket/FORMAT", f"GET /bucket/models/{'a' * 64}"]
    assert mock.requests[1].body == b"2\n"


@pytest.mark.parametrize(
    ("answer", "code", "words"),
    [
        (refusal(404, "NoSuchBucket"), "io_error", "no such bucket"),
        (refusal(404, "NoSuchKey"), "io_error", "has no FORMAT"),
        (refusal(503, "SlowDown"), "unavailable", "SlowDown"),
    ],
)
def test_a_ping_asks_once(mock, client, answer, code, words):
    mock.script = [Answer("2\n")]
    mock.otherwise = answer
    client.fails(code, words, "use_store")
    assert len(mock.requests) == 2


def test_a_refused_download_is_no_damage(mock, client):
    mock.script = [Answer("2\n")] * 2
    mock.otherwise = refusal(404, "NoSuchBucket")
    assert client.do("use_store") == ["io_error"] * 8


def test_those_who_wait_for_a_download_share_its_outage(mock, connect):
    mock.script = [Answer("2\n")] * 2
    mock.otherwise = refusal(503, "SlowDown")
    assert connect(AWS_MAX_ATTEMPTS="3").do("use_store") == ["unavailable"] * 8
    assert len(mock.requests[2:]) < 8 * 3


# Temporary credentials


class Role:
    """A service account, as either kind of issuer sees it."""

    def __init__(self, kind, issuer, folder):
        self.kind = kind
        self.token = folder / "token"
        self.token.write_text("secret+1\n")
        sts = {"AWS_WEB_IDENTITY_TOKEN_FILE": str(self.token), "AWS_ROLE_ARN": "arn:aws:iam::1:role/r"}
        agent = {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/v1/credentials",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(self.token),
        }
        self.variables = NO_KEYS | {"AWS_ENDPOINT_URL_STS": issuer.url} | (sts if kind == "sts" else agent)

    def grant(self, key_id, seconds=3600):
        end = datetime.now(UTC) + timedelta(seconds=seconds)
        keys = {"AccessKeyId": key_id, "SecretAccessKey": s3.SECRET}
        if self.kind == "agent":
            local = end.astimezone(timezone(timedelta(hours=-8))).isoformat()
            return Answer(json.dumps(keys | {"Token": f"{key_id}-token", "Expiration": local}))
        keys |= {"SessionToken": f"{key_id}-token", "Expiration": end.strftime("%Y-%m-%dT%H:%M:%SZ")}
        text = "".join(f"\n  <{name}>{value}</{name}>" for name, value in keys.items())
        for name in ["Credentials", "AssumeRoleWithWebIdentityResult", "AssumeRoleWithWebIdentityResponse"]:
            text = f"<{name}>{text}\n</{name}>"
        return Answer(text)

    def proof(self, request):
        if self.kind == "agent":
            assert (request.method, request.target) == ("GET", "/v1/credentials")
            return request.headers["authorization"]
        form = parse_qs(request.body.decode())
        assert (form["Action"], form["RoleArn"]) == (["AssumeRoleWithWebIdentity"], ["arn:aws:iam::1:role/r"])
        return form["WebIdentityToken"][0]


@pytest.fixture(params=["sts", "agent"])
def role(request, issuer, tmp_path):
    return Role(request.param, issuer, tmp_path)


def signer(request):
    key_id = request.headers["x-amz-security-token"].removesuffix("-token")
    assert request.is_signed_by(key_id)
    return key_id


def test_credentials_are_fetched_once_and_again_when_refused(mock, issuer, role, connect):
    client = connect(**role.variables)
    issuer.script = [Answer(status=503), role.grant("first"), role.grant("second")]
    mock.script = [GONE, GONE, refusal(400, "ExpiredToken"), GONE]
    client.do("delete")
    client.do("delete")
    role.token.write_text("secret+2")
    client.do("delete")
    assert [signer(request) for request in mock.requests] == ["first", "first", "first", "second"]
    assert [role.proof(request) for request in issuer.requests] == ["secret+1", "secret+1", "secret+2"]


def test_credentials_are_renewed_early_and_serve_while_that_fails(mock, issuer, role, connect):
    client = connect(**role.variables)
    issuer.script = [role.grant("first"), Answer(status=503), role.grant("spent", seconds=-1), Answer(status=403)]
    mock.otherwise = GONE
    client.do("delete")
    assert client.do("hasten_renewal") == [10 * 60 * 1000]
    client.do("delete")
    client.do("hasten_renewal")
    client.do("delete")
    client.fails("uri_failed", "no credentials from", "delete")
    assert [signer(request) for request in mock.requests] == ["first", "first", "spent"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (
            Answer("<ErrorResponse><Error><Code>No</Code><Message>secret+1</Message></Error></ErrorResponse>", 403),
            "403",
        ),
        (Answer('{"SecretAccessKey": "secret'), "does not hold credentials"),
    ],
)
def test_an_issuers_refusal_is_explained(mock, issuer, role, connect, answer, words):
    issuer.otherwise = answer
    connect(**role.variables).fails("uri_failed", words, "delete")
    assert (len(issuer.requests), mock.requests) == (1, [])
    role.token.unlink()
    assert str(role.token) in connect(**role.variables).ask("delete")["message"]


def test_every_failed_allocation_is_a_clean_error(mock, issuer, role, connect):
    issuer.otherwise = role.grant("key")
    steps = {"POST /bucket/key?uploads=": BEGUN, "POST /bucket/key?uploadId=a%2Fb": COMPLETED}
    mock.otherwise = lambda request: (
        page("a") if request.method == "GET" else steps.get(f"{request.method} {request.target}", PART)
    )
    for verb in ["put", "list"]:
        for number in itertools.count(1):
            client = connect(**role.variables)
            client.file.write_bytes(b"0123456")
            reply = client.ask(verb, part_bytes=4, failing_allocation=number)
            assert reply["code"] == ("ok" if reply["allocations"] < number else "out_of_memory"), reply
            if reply["code"] == "ok":
                break
            client.do(verb, part_bytes=4)
        assert number > 5
