import pytest

from foldlab.tokenizers.evaluation import read_backbones
from helpers import SHARED


@pytest.fixture(scope="session")
def search_set():
    return read_backbones(SHARED / "backbones/search.jsonl.xz", [])
