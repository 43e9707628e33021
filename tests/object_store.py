"""SeaweedFS on loopback, as a real S3 store with made-up credentials."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest
import requests

from hedgemap import buckets

KEY, SECRET = "MADEUPKEY", "madeupsecret"
LOOPBACK = "127.0.0.1"
_SERVERS = ("master", "volume", "filer", "s3")


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for _ in range(count)]


class ObjectStore:
    def __init__(self, folder):
        names = [f"{server}.port{kind}" for server in _SERVERS for kind in ("", ".grpc")]
        self.folder, self.ports = folder, dict(zip(names, free_ports(len(names)), strict=True))
        self.address = f"{LOOPBACK}:{self.ports['s3.port']}"
        user = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "users.json").write_text(json.dumps({"identities": [user]}))

    @property
    def environment(self):
        """With these, neither botocore nor GDAL looks anywhere else for a store or for credentials."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_S3_ENDPOINT": self.address,
            "AWS_HTTPS": "NO",
            "AWS_VIRTUAL_HOSTING": "FALSE",
            "CPL_AWS_AUTODETECT_EC2": "NO",
            "no_proxy": LOOPBACK,
        }

    def start(self):
        options = self.ports | {"dir": ".", "ip": LOOPBACK, "ip.bind": LOOPBACK, "master.telemetry": "false"}
        options |= {"s3": "true", "s3.config": "users.json", "s3.port.iceberg": 0, "master.peers": "none"}
        options |= {"filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock", "volume.preStopSeconds": 0}
        options |= {"master.volumeSizeLimitMB": 64, "volume.max": 64, "master.electionTimeout": "200ms"}
        with (self.folder / "log").open("ab") as log:
            command = ["weed", "server", *(f"-{name}={value}" for name, value in options.items())]
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)

    def wait(self):
        for _ in range(600):
            with suppress(requests.ConnectionError):
                return requests.get(f"http://{self.address}/status", timeout=10)
            time.sleep(0.1)
        raise TimeoutError((self.folder / "log").read_text()[-2000:])

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextmanager
def running(folder):
    """A store with the bucket `maps`, to which this process and its children are pointed."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH")
    store = ObjectStore(folder)
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in store.environment.items():
            patch.setenv(name, value)
        store.start()
        stack.callback(store.kill)
        stack.callback(buckets._filesystem.cache_clear)
        store.wait()
        buckets._filesystem("s3").mkdir("maps")
        yield store
