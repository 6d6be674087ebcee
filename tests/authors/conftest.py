import pytest

from support.environments import ROOT, Environment, build_wheel


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    """An adapter author's new environment: the core from its wheel, the usual tools, and no adapter."""
    folder = tmp_path_factory.mktemp("workshop")
    environment = Environment(folder, [ROOT], tools=["pytest", "mypy"])
    environment.run(f"pip install {build_wheel(ROOT, folder).name}")
    return environment
