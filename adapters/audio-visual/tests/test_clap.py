import pytest
import transformers as tf
from tokenizers import pre_tokenizers

from mveb_sdk import Parts, Waveform, embed, load_model
from mveb_sdk.testing import assert_conforms
from support import adapters


def saved(folder, fuses):
    symbols = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = tf.RobertaTokenizer(
        vocab={symbol: number for number, symbol in enumerate(symbols)}, merges=[]
    )
    text = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    sound = {
        "patch_embeds_hidden_size": 4,
        "hidden_size": 32,
        "depths": [1] * 4,
        "num_attention_heads": [1] * 4,
    }
    config = tf.ClapConfig(
        text_config={**text, "vocab_size": len(symbols)},
        audio_config={**sound, "enable_fusion": fuses},
        projection_dim=16,
    )
    adapters.randomize(tf.ClapModel(config)).save_pretrained(folder)
    extractor = tf.ClapFeatureExtractor(truncation="fusion" if fuses else "rand_trunc")
    tf.ClapProcessor(extractor, tokenizer).save_pretrained(folder)
    return load_model(str(folder), device="cpu")


def test_conforms(tmp_path):
    assert_conforms(saved(tmp_path, fuses=False))


@pytest.mark.oracle
@pytest.mark.parametrize("fuses", [False, True])
def test_matches_mteb_on_text_and_on_short_and_long_sound(tmp_path, fuses):
    from mteb.models.model_implementations.clap_models import ClapZeroShotWrapper

    encoder, wrapper = saved(tmp_path, fuses), ClapZeroShotWrapper(str(tmp_path), None, device="cpu")
    sounds = [adapters.sample_sound(0, 48_000, seconds) for seconds in (2, 13)]
    cap = encoder.spec.sampling.audio_max_seconds
    cut = [Parts(audio=Waveform(sound.samples[: cap and round(cap * 48_000)], 48_000)) for sound in sounds]
    texts = adapters.sample_items(encoder.spec, ["text"])
    for ours, theirs in ((cut, [Parts(audio=sound) for sound in sounds]), (texts, texts)):
        adapters.assert_same_vectors(
            embed(encoder, ours), adapters.reference_vectors(wrapper, theirs), 0.99999
        )
