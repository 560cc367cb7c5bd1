"""seaweedfs on loopback, as a store that speaks the protocol of S3."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest
from pyarrow import fs

from tests.servers import HOST, free_port
from tests.support import not_installed

ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "testsecret",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def paired_ports(count):
    """seaweedfs also listens 10,000 above each port."""
    ports = set()
    while len(ports) < count:
        port = free_port()
        with suppress(OSError), socket.socket() as lower:
            lower.bind((HOST, port - 10_000))
            ports.add(port - 10_000)
    return ports


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        not_installed("weed (seaweedfs)")
    home = tmp_path_factory.mktemp("s3")
    ports = dict(zip(("master", "volume", "filer", "s3"), paired_ports(4), strict=True))
    command = ["weed", "server", f"-dir={home}", f"-ip={HOST}", f"-ip.bind={HOST}", "-s3", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-master.telemetry=false"]
    command += [f"-{name}.port={port}" for name, port in ports.items()]
    endpoint, log = f"http://{HOST}:{ports['s3']}", home / "log"
    with pytest.MonkeyPatch.context() as patch, log.open("w") as out:
        for name, value in {**ENVIRONMENT, "AWS_ENDPOINT_URL": endpoint}.items():
            patch.setenv(name, value)
        process = subprocess.Popen(command, cwd=home, env=os.environ, stdout=out, stderr=out)
        try:
            yield bucket(endpoint, process, log)
        finally:
            process.kill()
            process.wait()


def bucket(endpoint, process, log):
    system = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)
    deadline = time.monotonic() + 120
    while True:
        with suppress(OSError):
            system.create_dir("lake")
            put(system, "ready", b"1")
            return system
        assert process.poll() is None, log.read_text()
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.3)


def put(system, name, data):
    with system.open_output_stream(f"lake/{name}", compression=None) as out:
        out.write(data)
