"""Against mteb's wrapper, which needs the non-commercial `ebind` package. The README says how to get it."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from mveb_adapter_binding.vision_text import vision_tower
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
        small = replace(PE_VISION_CONFIG["PE-Core-L14-336"], image_size=56, **size)
        patch.setitem(PE_VISION_CONFIG, "PE-Core-L14-336", small)  # the processors read their size there
        vision = PEVisionEncoder(small)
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


def test_the_vision_tower_matches_at_the_real_frame_size(both):
    small = both[1].model.vision_backbone
    theirs = adapters.randomize(type(small)(replace(small.config, image_size=336))).eval()
    ours = vision_tower({f"visual.{key}": tensor for key, tensor in theirs.state_dict().items()}, both[0])
    pixels = torch.randn(1, 3, 336, 336, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        ours.eval()(pixels), theirs.encode_image(pixels, normalize=False), atol=1e-4, rtol=0
    )


def test_matches_mteb_on_awkward_texts(both, encoder):
    texts = (
        "",
        "Tom &amp;amp; Jerry",
        "cafÃ©  動画\n",
        "It\u2019s 84",
        "on " * 99,
        "<|endoftext|> b",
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
