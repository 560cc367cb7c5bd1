import pytest

from tests.support import Folder

pytest_plugins = ["tests.servers", "tests.s3"]


@pytest.fixture
def folder(tmp_path):
    """An empty project folder."""
    return Folder(tmp_path)
