from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def posteriordb():
    folder = Path(__file__).parents[3] / "shared" / "posteriordb"
    if not folder.is_dir():
        pytest.skip("there is no copy of posteriordb in ../shared/posteriordb")
    return folder
