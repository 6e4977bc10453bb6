"""An S3 server on loopback: moto's, in a process of its own."""

import subprocess
import sys
import uuid
from typing import NamedTuple

import pytest
import s3fs

SERVER = """
import logging, sys
from moto.server import ThreadedMotoServer
logging.disable()
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


class Bucket(NamedTuple):
    url: str
    options: dict
    files: s3fs.S3FileSystem

    def keys(self, name=""):
        self.files.invalidate_cache()
        root = f"{self.url.removeprefix('s3://')}/{name}".rstrip("/")
        return sorted(path.removeprefix(f"{root}/") for path in self.files.find(root))


@pytest.fixture(scope="package")
def s3_options():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
            try:
                yield {
                    "endpoint_url": f"http://127.0.0.1:{int(server.stdout.readline())}",
                    "key": "dummy-key-4471",
                    "secret": "dummy-secret-9035",
                }
            finally:
                server.kill()


@pytest.fixture
def bucket(s3_options):
    files, name = s3fs.S3FileSystem(**s3_options), uuid.uuid4().hex
    files.mkdir(name)
    return Bucket(f"s3://{name}", s3_options, files)
