import pytest

from support.hub import stand_in_hub


@pytest.fixture
def hub(tmp_path):
    with stand_in_hub(tmp_path / "hub") as server:
        yield server
