"""A real S3 server, a bucket for each test, and a relay that can spoil requests on their way."""

import itertools
import os

import pytest
from s3_support import Relay

from tools.setup import namespace, s3

_numbers = itertools.count()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not namespace.is_private():
        pytest.skip("needs a network with nothing but loopback: run ./test s3")
    boto3 = pytest.importorskip("boto3")
    with s3.serve(tmp_path_factory.mktemp("s3")), pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in s3.VARIABLES.items():
            patch.setenv(name, value)
        client = boto3.client("s3")
        client.create_bucket(Bucket="tests")
        yield client


class Place:
    """A folder in the bucket, as an independent client sees it."""

    def __init__(self, client):
        self.client, self.prefix = client, f"test {next(_numbers)}/"

    def url(self, key):
        return f"s3://tests/{self.prefix}{key}"

    def names(self):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket="tests", Prefix=self.prefix
        )
        found = [item["Key"] for page in pages for item in page.get("Contents", ())]
        return sorted(key.removeprefix(self.prefix) for key in found if not key.endswith("/"))

    def uploads(self):
        listed = self.client.list_multipart_uploads(Bucket="tests", Prefix=self.prefix)
        return [upload["Key"] for upload in listed.get("Uploads", ())]

    def get(self, key):
        return self.client.get_object(Bucket="tests", Key=self.prefix + key)["Body"].read()

    def put(self, key, data):
        self.client.put_object(Bucket="tests", Key=self.prefix + key, Body=data)

    def download(self, folder):
        for key in self.names():
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            (folder / key).write_bytes(self.get(key))
        return folder


@pytest.fixture
def place(s3_server):
    return Place(s3_server)


@pytest.fixture
def relay(s3_server, monkeypatch):
    with Relay(s3.PORT) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        yield relay
