"""Against mteb's wrapper, which needs the non-commercial `ebind` package. The README says how to get it."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from mveb_sdk import Parts, Waveform, embed, load_model
from support import adapters, unavailable

pytestmark = [pytest.mark.oracle, pytest.mark.exhaustive]
NAME = "encord-team/ebind-audio-vision"
ORACLE = Path(sys.prefix, "ebind-oracle")


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """A folder saved from the package's own classes, and mteb's wrapper on the same weights."""
    if not ORACLE.is_dir():
        unavailable(f"the ebind package is not in {ORACLE}")
    folder = tmp_path_factory.mktemp("ebind-oracle")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ORACLE)
        from ebind.configuration import EBindConfig
        from ebind.modeling import EBindModel
        from ebind.models import ImageBindAudioEncoder, PETextEncoder, PEVisionEncoder
        from ebind.models.perception_encoder.config import PE_TEXT_CONFIG, PE_VISION_CONFIG
        from mteb.models.model_implementations.ebind_models import EBindWrapper

        size = {"width": 128, "heads": 2, "layers": 2}
        vision = PEVisionEncoder(replace(PE_VISION_CONFIG["PE-Core-L14-336"], **size))
        text = PETextEncoder(replace(PE_TEXT_CONFIG["PE-Core-L14-336"], **size))
        audio = ImageBindAudioEncoder(audio_embed_dim=128, audio_num_heads=2, audio_num_blocks=2)
        for tower in (vision, text, audio):
            adapters.randomize(tower)
            patch.setattr(type(tower), "from_pretrained", lambda tower=tower: tower)

        visual = {f"visual.{key}": tensor for key, tensor in vision.state_dict().items()}
        torch.save(text.state_dict() | visual, folder / "pe.pt")
        published = {
            "modality_{}s.audio.{}".format(*key.split(".", 1)): tensor
            for key, tensor in audio.state_dict().items()
        }
        save_file(published, folder / "imagebind.safetensors")
        backbones = {"vision_text": "pe.pt", "audio": "imagebind.safetensors"}
        config = EBindConfig(["image", "video", "text", "audio"], backbones=backbones)
        adapters.randomize(EBindModel(config)).save_pretrained(folder)
        yield folder, EBindWrapper(str(folder), device="cpu")


@pytest.fixture(scope="module", params=["bfloat16", "float32"])
def encoder(request, both):
    return load_model(NAME, both[0], device="cpu", dtype=request.param)


@pytest.mark.parametrize("mix", adapters.mixes("text", "image", "video", "audio"), ids="+".join)
def test_matches_mteb(both, encoder, mix):
    items = adapters.sample_items(encoder.spec, mix, count=2)
    for context in adapters.ROLES:
        reference = adapters.reference_vectors(both[1], items, context)
        adapters.assert_same_vectors(embed(encoder, items, context), reference)


def test_matches_mteb_on_awkward_texts(both, encoder):
    texts = (
        "",
        "Tom &amp;amp; Jerry",
        "cafÃ©  動画\n",
        "It\u2019s 1984!",
        "and on " * 200,
        "a <|endoftext|> b",
    )
    items = [Parts(text=text) for text in texts]
    adapters.assert_same_vectors(embed(encoder, items), adapters.reference_vectors(both[1], items))


@pytest.mark.parametrize("gain", [0, 0.001, 1, 4])
@pytest.mark.parametrize("length", [1, 160, 9000, 32000, 32001, 47777, 160_003])
def test_gives_the_filterbanks_of_mteb(both, encoder, length, gain):
    samples = gain * adapters.sample_sound(0, 16000, length / 16000).samples
    reference = both[1]._process_audio_batch([{"array": samples, "sampling_rate": 16000}])
    ours = encoder.preprocessor.audio(Waveform(samples, 16000)).features["filterbanks"]
    np.testing.assert_allclose(ours, reference[0, :, 0], atol=1e-5)
