"""Where keys and addresses come from, and what is said when they are wrong."""

import ssl
import subprocess

import pytest
from s3_support import Relay, error

import shardwise as sw
from tools.setup import s3

pytestmark = pytest.mark.s3

KEY, SECRET = s3.KEYS.values()


@pytest.fixture
def profiles(place, monkeypatch, tmp_path):
    """Leaves only the files in a home folder to go by."""
    for name in s3.VARIABLES:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".aws").mkdir()
    return tmp_path / ".aws"


def test_profiles_are_read_as_people_save_them(place, profiles, monkeypatch):
    credentials = f"""\ufeff[default]
aws_access_key_id = wrong
aws_secret_access_key = wrong

; The team's.
[ team one ]
  AWS_ACCESS_KEY_ID={KEY}
  aws_secret_access_key =  {SECRET}\x20
"""
    (profiles / "credentials").write_bytes(credentials.replace("\n", "\r\n").encode())
    (profiles / "config").write_text(f"""[default]
endpoint_url = http://127.0.0.1:{s3.PORT}
[profile "team one"]  # A note.
s3 =
  endpoint_url = http://127.0.0.1:1
region = eu-west-1
endpoint_url = http://127.0.0.1:{s3.PORT}/
[profile role]
role_arn = arn:aws:iam::1:role/r
[profile elsewhere]
aws_access_key_id = {KEY}
aws_secret_access_key = {SECRET}
services = minio
""")
    with pytest.raises(sw.UnauthenticatedError, match="the profile 'default' are wrong"):
        sw.save(place.url("run"), {"a": 1})
    for name, said in {"role": "has role_arn.*export-credentials", "nobody": "neither"}.items():
        monkeypatch.setenv("AWS_PROFILE", name)
        with pytest.raises(sw.UnauthenticatedError, match=said):
            sw.save(place.url("run"), {"a": 1})
    monkeypatch.setenv("AWS_PROFILE", "elsewhere")
    with pytest.raises(sw.UnimplementedError, match="services section.*AWS_ENDPOINT_URL_S3"):
        sw.save(place.url("run"), {"a": 1})
    monkeypatch.setenv("AWS_PROFILE", "team one")
    sw.save(place.url("run"), {"a": 1})
    assert sw.load_state(place.url("run")) == {"a": 1}


def test_without_keys_it_says_what_is_supported(place, profiles):
    with pytest.raises(sw.UnauthenticatedError, match="no credentials.*SSO.*are not supported"):
        sw.load(place.url("run"))


@pytest.mark.parametrize(
    ("variables", "kind", "said"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "hunter2"}, sw.UnauthenticatedError, "SignatureDoesNotMatch"),
        ({"AWS_ACCESS_KEY_ID": "hunter2"}, sw.UnauthenticatedError, "InvalidAccessKeyId"),
        ({"AWS_SESSION_TOKEN": "hunter2\r\nX: y"}, sw.UnauthenticatedError, "line break"),
        (s3.READ_ONLY_KEYS, sw.PermissionDeniedError, "do not allow this"),
        (
            {"AWS_ENDPOINT_URL_S3": "http://me:hunter2@127.0.0.1"},
            sw.InvalidArgumentError,
            "no user",
        ),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:8333"}, sw.InvalidArgumentError, "https://host:port"),
        ({"AWS_REGION": "eu west"}, sw.InvalidArgumentError, "is no region"),
        (
            {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_MAX_ATTEMPTS": "2"},
            sw.UnavailableError,
            "127.0.0.1:1.*gave up after 2 attempts",
        ),
    ],
)
def test_a_wrong_setting_is_named_and_harms_nothing(place, monkeypatch, variables, kind, said):
    sw.save(place.url("run"), {"a": 1})
    before = place.names()
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(kind, match=said) as caught:
        sw.save(place.url("run"), {"a": 2})
    assert place.url("run") in str(caught.value) and "hunter2" not in str(caught.value)
    assert place.names() == before


def test_a_missing_bucket_is_named_and_not_made(place):
    for call in (sw.load, sw.checkpoint_exists, lambda path: sw.save(path, {"a": 1})):
        with pytest.raises(sw.NotFoundError, match="there is no bucket 'absent'"):
            call("s3://absent/run")
    assert [bucket["Name"] for bucket in place.client.list_buckets()["Buckets"]] == ["tests"]


def test_a_token_is_signed_and_never_repeated(place, relay, monkeypatch):
    def echo(request):
        assert "x-amz-security-token" in request.headers["Authorization"]
        return error(400, "ExpiredToken", f"{request.headers['x-amz-security-token']} {SECRET}")

    monkeypatch.setenv("AWS_SESSION_TOKEN", "a/long+token=")
    relay.judge = echo
    with pytest.raises(sw.UnauthenticatedError, match=r"have expired \(ExpiredToken, '\*+ \*+'\)"):
        sw.load(place.url("run"))


def test_a_bucket_in_another_region_is_followed_there(place, relay):
    def redirect(request):
        if "/ap-south-1/s3/" in request.headers["Authorization"]:
            return request.forward()
        refused.append(request.line)
        return error(301, "PermanentRedirect", "", ("x-amz-bucket-region", "ap-south-1"))

    refused, relay.judge = [], redirect
    sw.save(place.url("run"), {"a": 1})
    assert sw.load_state(place.url("run")) == {"a": 1} and len(refused) == 1


def test_tls_trusts_only_the_given_authority(place, monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=s3 -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Relay(s3.PORT, context) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        with pytest.raises(sw.FailedPreconditionError, match="certificate"):
            sw.save(place.url("run"), {"a": 1})
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        sw.save(place.url("run"), {"a": 1})
        assert sw.load_state(place.url("run")) == {"a": 1}
