from tests.operations.targets import target  # noqa: F401
