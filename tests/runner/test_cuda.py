"""What only a real GPU shows."""

import logging

import numpy as np
import pytest
import torch

from mveb_sdk import ModelEntry, ModelSpec, export_vectors, hookimpl

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TEXTS = [f"text {number}" for number in range(600)]


class Wide:
    """Takes `bytes_each` of the GPU's memory for each input."""

    spec = ModelSpec(name="me/wide", modalities={"text"})

    def __init__(self, bytes_each=0, offset=0.0):
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(256, 64, bias=False).cuda()
        self.bytes_each, self.offset, self.batches, self.precisions = bytes_each, offset, [], []

    def _encode(self, rows):
        held = torch.empty(len(rows) * self.bytes_each, dtype=torch.uint8, device="cuda")
        self.batches.append(len(rows))
        vectors = self.layer(rows + self.offset) - self.layer(torch.full_like(rows, self.offset))
        self.precisions.append((vectors.dtype, torch.backends.cuda.matmul.fp32_precision))
        del held
        return vectors

    def encode_text(self, texts, context):
        rows = [np.random.default_rng(int(text.split()[1])).normal(size=256) for text in texts]
        return self._encode(torch.tensor(np.array(rows), dtype=torch.float32, device="cuda"))


def vectors_of(model, path, **options):
    import pyarrow.parquet as pq

    export_vectors(model, [], path / "vectors.parquet", texts=TEXTS, workers=0, cache=False, **options)
    return np.array(pq.read_table(path / "vectors.parquet").sort_by("text")["vector"].to_pylist())


def test_batches_grow_where_there_is_room(tmp_path, plugins):
    growing, fixed = Wide(), Wide()

    class Plugin:
        @hookimpl
        def mveb_models(self):
            return [ModelEntry(Wide.spec, lambda spec, options: growing)]

    plugins.add(Plugin(), "wide")
    np.testing.assert_allclose(
        vectors_of("me/wide", tmp_path), vectors_of(fixed, tmp_path, batch_size=8), atol=1e-5
    )
    assert (max(growing.batches), max(fixed.batches)) == (256, 8)


def test_a_batch_that_does_not_fit_is_halved_and_loses_nothing(tmp_path, caplog):
    expected = vectors_of(Wide(), tmp_path)
    model = Wide(bytes_each=torch.cuda.get_device_properties(0).total_memory // 100)
    with caplog.at_level(logging.WARNING):
        vectors = vectors_of(model, tmp_path, batch_size=256)
    torch.cuda.empty_cache()
    assert "ran out of memory" in caplog.text
    assert max(model.batches) < 100
    np.testing.assert_allclose(vectors, expected, atol=1e-5)


@pytest.mark.skipif(
    torch.cuda.is_available() and torch.cuda.get_device_capability() < (8, 0), reason="needs tensor cores"
)
@pytest.mark.parametrize(("offset", "dtype", "is_tf32"), [
    (0, torch.bfloat16, False), (150, torch.float32, True), (10_000, torch.float32, False),
])  # fmt: skip
def test_fast_takes_the_least_precision_that_does_no_harm(tmp_path, offset, dtype, is_tf32):
    model, before = Wide(offset=offset), torch.backends.cuda.matmul.fp32_precision
    vectors_of(model, tmp_path, fast=True)
    assert model.precisions[-1] == (dtype, "tf32" if is_tf32 else before)
    assert torch.backends.cuda.matmul.fp32_precision == before
