import pytest

from crossbayes.models.bags.counts import read_counts


@pytest.fixture
def saved(tmp_path):
    """Write text to `table.csv`, byte for byte, and give its path."""

    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


@pytest.fixture
def read(saved):
    """Read a table of counts whose rows are written with ` / ` between them."""
    return lambda text, **options: read_counts(saved(text.replace(" / ", "\n") + "\n"), **options)
