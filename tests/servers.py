"""Real PostgreSQL and MariaDB servers on loopback, started once for a test session.

The fixtures `postgres` and `mariadb` give each test a database of its own.
"""

import getpass
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support import not_installed

HOST = "127.0.0.1"
_names = itertools.count(1)


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *map(str, debian)]))


class Server:
    """Subclasses give the commands that set up and run the server, and `connect`."""

    def __init__(self):
        self.port = free_port()
        self.home = Path(tempfile.mkdtemp(prefix="alir-server-"))
        self.data = self.home / "data"
        self.process = None
        self.identity = {}

    @classmethod
    def missing(cls):
        absent = [p for p in cls.programs if not _program(p)] + [m for m in cls.modules if not find_spec(m)]
        return absent[0] if absent else None

    @classmethod
    @contextmanager
    def running(cls, *options):
        server = cls()
        server.options = options
        try:
            server.set_up()
            server.start()
            yield server
        finally:
            server.stop()
            shutil.rmtree(server.home, ignore_errors=True)

    def start(self):
        with (self.home / "log").open("ab") as log:
            command = [*self.command(), *self.options]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.home, **self.identity)
        deadline = time.monotonic() + 60
        while True:
            try:
                self.connect().close()
                return
            except import_module(self.modules[0]).OperationalError:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((self.home / "log").read_text()) from None
                time.sleep(0.05)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait(60)
            self.process = None

    def restart(self):
        """Every connection is dropped."""
        self.stop()
        self.start()

    def _run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, cwd=self.home, **self.identity)
        assert done.returncode == 0, done.stdout + done.stderr

    @contextmanager
    def database(self):
        name = f"test_{next(_names)}"
        Database(self, None).execute(f"CREATE DATABASE {name}")
        yield Database(self, name)
        self.clean(name)

    def clean(self, name):
        pass


class Postgres(Server):
    """Anyone may log in as `postgres`; other roles need their password."""

    kind = "postgresql"
    user = "postgres"
    programs = ("initdb", "postgres")
    modules = ("psycopg", "adbc_driver_postgresql")
    stop_signal = signal.SIGINT

    def set_up(self):
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = pwd.getpwnam("nobody")
            self.identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            os.chown(self.home, account.pw_uid, account.pw_gid)
        self._run(_program("initdb"), "-D", self.data, "-U", "postgres", "-E", "UTF8", "--locale=C", "-N")
        (self.data / "pg_hba.conf").write_text(
            f"host all postgres {HOST}/32 trust\nhost all all {HOST}/32 scram-sha-256\n"
        )

    def command(self):
        settings = [f"listen_addresses={HOST}", "unix_socket_directories=", "wal_level=logical", "fsync=off"]
        return [_program("postgres"), "-D", self.data, "-p", str(self.port), *(f"-c{s}" for s in settings)]

    def connect(self, name=None):
        import psycopg

        return psycopg.connect(host=HOST, port=self.port, user=self.user, dbname=name or "postgres", autocommit=True)

    def clean(self, name):
        slots = f"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = '{name}'"
        Database(self, None).execute(f"{slots} AND NOT active")


class MariaDB(Server):
    kind = "mysql"
    user = "root"
    programs = ("mariadb-install-db", "mariadbd")
    modules = ("pymysql",)
    stop_signal = signal.SIGTERM

    def _place(self):
        small = ["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=2"]
        return ["--no-defaults", f"--datadir={self.data}", f"--user={getpass.getuser()}", *small]

    def set_up(self):
        open_root = "--auth-root-authentication-method=normal"
        self._run(_program("mariadb-install-db"), *self._place(), "--skip-test-db", open_root)

    def command(self):
        listen = [f"--socket={self.home}/s", f"--bind-address={HOST}", f"--port={self.port}"]
        text = "--character-set-server=utf8mb4"
        return [_program("mariadbd"), *self._place(), *listen, "--skip-name-resolve", text]

    def connect(self, name=None):
        import pymysql

        several = pymysql.constants.CLIENT.MULTI_STATEMENTS
        return pymysql.connect(
            host=HOST, port=self.port, user=self.user, database=name, autocommit=True, client_flag=several
        )


class Database:
    def __init__(self, server, name):
        self.server, self.name, self.kind = server, name, server.kind
        self.url = f"{server.kind}://{server.user}@{HOST}:{server.port}/{name}"

    def connect(self):
        """A DB-API connection in autocommit mode."""
        return self.server.connect(self.name)

    def execute(self, script):
        """One or more statements."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(script)
            while cursor.nextset():
                pass

    def rows(self, query):
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(query)
            return list(cursor.fetchall())


def _serve(kind):
    if missing := kind.missing():
        not_installed(missing)
    with kind.running() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    yield from _serve(Postgres)


@pytest.fixture(scope="session")
def mariadb_server():
    yield from _serve(MariaDB)


@pytest.fixture
def postgres(postgres_server):
    with postgres_server.database() as database:
        yield database


@pytest.fixture
def mariadb(mariadb_server):
    with mariadb_server.database() as database:
        yield database
