import pytest

from support.colours import write_classes
from support.folders import write_table


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Nine clips in three classes."""
    folder = tmp_path_factory.mktemp("vectors") / "colours"
    return write_table(folder, [["file_name", "label"], *write_classes(folder)])
