import pytest

from mveb_sdk import Evaluator
from support.toy import retrieval


@pytest.fixture(scope="session")
def clips(toy_folder):
    return sorted(toy_folder.glob("*.mp4"))[:12]


@pytest.fixture
def evaluator(clips):
    return Evaluator(retrieval(clips), workers=0)
