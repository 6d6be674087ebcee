import pytest


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    from support.qwen_families import Folders

    return Folders(tmp_path_factory.mktemp("mllm"))


@pytest.fixture(scope="module", autouse=True)
def _private_repository_code(tmp_path_factory):
    """transformers copies a checkpoint's code into the user's cache before it imports it."""
    with pytest.MonkeyPatch.context() as patch:
        modules = tmp_path_factory.getbasetemp() / "repository-code"
        patch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(modules))
        yield
