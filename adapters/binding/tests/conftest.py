import pytest

from support.ebind import save_ebind


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return save_ebind(tmp_path_factory.mktemp("ebind"))
