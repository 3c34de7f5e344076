import os

import pytest


@pytest.fixture(scope="session")
def rounds():
    """How much fuzzing to do, as a multiple of the usual. Set FUZZ_ROUNDS to hunt for longer."""
    return int(os.environ.get("FUZZ_ROUNDS", "1"))
