"""Against seaweedfs on loopback."""

import gzip
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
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
def server(tmp_path_factory):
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


def test_objects_load_grow_and_move_like_files(files, server):
    files.source('deletes = "apply"', "s3://lake/logs/*.csv*")
    put(server, "logs/a.csv", b"id;n\n1;1,5\n")
    put(server, "logs/deeper/b.csv", b"id;n\n9;9\n")
    assert files.counts() == (1, 0, 0)
    put(server, "logs/a.csv", b"id;n\n1;2,5\n")
    assert files.counts() == (1, 0, 1)
    server.delete_file("lake/logs/a.csv")
    put(server, "logs/a.1.csv.gz", gzip.compress(b"id;n\n1;2,5\n2;3\n"))
    assert files.load().read == 1
    assert files.texts() == [("1", "2.5"), ("2", "3.0")]
    files.verify()


def test_a_prefix_of_partitioned_parquet_loads(files, server):
    for year in (2025, 2026):
        pq.write_table(pa.table({"n": [year - 2000]}), f"lake/sales/year={year}/part.parquet", filesystem=server)
    files.source(path="s3://lake/sales/").run()
    assert files.table() == [(25, 2025), (26, 2026)]
    assert files.load().read == 0


def test_a_wrong_key_or_prefix_is_a_clear_error(files, server, monkeypatch):
    assert "no file matches" in files.source(path="s3://lake/nothing/*.csv").error()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistaken")
    assert "AWS_SECRET_ACCESS_KEY" in files.error()
