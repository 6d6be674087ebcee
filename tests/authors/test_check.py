"""The ways to run the checks: the call, the assertion, the pytest parametrisation and the command."""

import json
import subprocess
import sys
import wave
from dataclasses import replace

import numpy as np
import pytest

from mveb_sdk import MediaError, ModelEntry, ModelError, UsageError, hookimpl
from mveb_sdk.testing import assert_conforms, check_model, parametrize_with_checks
from support.authors import SIZE, Joint, Sound, noise, pooled


class Blind(Sound):
    def encode_video(self, clips, context):
        return np.stack([noise(str(clip.frames)) for clip in clips])


class Crashing(Sound):
    def encode_video(self, clips, context):
        return np.stack([clip.frames for clip in clips[:1]]).reshape(7, 11)


class Picky(Sound):
    """Hears nothing in the synthetic sounds, which never reach full scale."""

    def encode_audio(self, waveforms, context):
        return np.stack([pooled(w.samples) if w.samples.max() > 0.9 else np.zeros(SIZE) for w in waveforms])


@pytest.fixture
def register(plugins):
    """Registers a toy as `toy/sound`, and returns the list of the options that it gets loaded with."""

    def add(toy, **spec):
        loads = []

        class Plugin:
            @hookimpl
            def mveb_models(self):
                yield ModelEntry(
                    toy(**spec).spec, lambda _, options: loads.append(replace(options)) or toy(**spec)
                )

        plugins.add(Plugin(), "mveb-adapter-toy")
        return loads

    return add


@pytest.fixture
def loud_files(tmp_path):
    paths = [tmp_path / f"{seed}.wav" for seed in range(2)]
    for seed, path in enumerate(paths):
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes(np.random.default_rng(seed).bytes(16000 + 4000 * seed))
    return paths


def test_the_spec_selects_the_checks():
    outcomes = check_model(Sound(modalities={"text"}, ignores=set()))
    assert {outcome.inputs for outcome in outcomes} == {("text",)}
    rules = " ".join(outcome.rule for outcome in outcomes)
    assert rules == "shape finite repeatable batch_mates order distinct text_matters long_text empty_text"


@pytest.mark.parametrize(("toy", "most"), [(Sound, 20), (Joint, 60)])
def test_the_encoder_gets_few_clips(toy, most):
    clips = []

    class Counting(toy):
        def encode_video(self, batch, context):
            clips.extend(batch)
            return super().encode_video(batch, context)

    assert_conforms(Counting())
    assert 0 < len(clips) <= most


def test_a_crash_is_one_failure_that_names_the_line_and_blocks_what_follows():
    outcomes = check_model(Crashing(modalities={"text", "video"}))
    (failure,) = (outcome for outcome in outcomes if outcome.failed)
    line = Crashing.encode_video.__code__.co_firstlineno + 1
    assert failure.name == "shape[video]"
    assert "ValueError: cannot reshape" in failure.message
    assert f"(at test_check.py:{line})" in failure.message
    assert {o.status for o in outcomes if "video" in o.inputs and o is not failure} == {"blocked"}
    assert {o.status for o in outcomes if "video" not in o.inputs} == {"passed"}


def test_an_encoder_that_lacks_a_declared_method_is_refused():
    with pytest.raises(ModelError, match="lacks encode_joint"):
        check_model(Sound(fusion="joint"))


def test_the_assertion_names_the_rule_and_the_cause():
    with pytest.raises(AssertionError, match=r"video_matters\[video\]: The pixels .* never sees the pixels"):
        assert_conforms(Blind())


def test_an_expected_failure_needs_a_reason_a_real_name_and_a_failure():
    blind, excused = Blind(modalities={"video"}), {"video_matters[video]": "It is a control."}
    (odd,) = (o for o in check_model(blind, expected_failures=excused) if o.status != "passed")
    assert (odd.status, odd.message) == ("expected failure", "It is a control.")
    with pytest.raises(AssertionError, match="take it out of expected_failures"):
        assert_conforms(Sound(), expected_failures=excused)
    with pytest.raises(UsageError, match="needs a written reason"):
        check_model(blind, expected_failures={"video_matters[video]": " "})
    with pytest.raises(UsageError, match=r"Did you mean 'video_matters\[video\]'"):
        check_model(blind, expected_failures={"video_matters": "It is a control."})


def test_own_clips_replace_the_synthetic_ones(register, cli, loud_files):
    register(Picky, modalities={"audio"})
    code, _, messages = cli("check", "toy/sound", "--device", "cpu")
    assert code == 1
    assert "--clip" in messages
    assert (
        cli("check", "toy/sound", "--device", "cpu", "--clip", loud_files[0], "--clip", loud_files[1])[0] == 0
    )


def test_a_blind_model_is_caught_on_real_clips_too(shared):
    clips = [next((shared / "data" / name / "videos").iterdir()) for name in ("grid-mini", "cremad-sample")]
    outcomes = check_model(Blind(modalities={"video"}), clips=clips)
    assert [outcome.name for outcome in outcomes if outcome.failed] == ["video_matters[video]"]
    assert_conforms(Sound(), clips=clips)


def test_unusable_clips_are_the_callers_mistake_and_not_the_models(loud_files, tmp_path):
    model = Sound(modalities={"audio"})
    with pytest.raises(UsageError, match="two or three"):
        check_model(model, clips=loud_files[:1])
    with pytest.raises(UsageError, match="same audio"):
        check_model(model, clips=loud_files[:1] * 2)
    with pytest.raises(MediaError, match=r"gone\.wav"):
        check_model(model, clips=[loud_files[0], tmp_path / "gone.wav"])


def test_global_random_state_is_left_alone():
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    check_model(Sound())
    np.testing.assert_equal(np.random.get_state()[1:3], before)


def test_the_command_passes_its_options_to_the_loader(register, cli, tmp_path):
    loads = register(Sound, needs_remote_code=True)
    options = ("--checkpoint", tmp_path, "--device", "cpu", "--dtype", "bfloat16")
    assert cli("check", "toy/sound", *options)[0] == 2
    code, table, messages = cli("check", "toy/sound", *options, "--trust-remote-code")
    (load,) = loads
    assert (load.checkpoint, load.dtype, load.trust_remote_code) == (str(tmp_path), "bfloat16", True)
    assert code == 0
    assert "video_matters" in table
    assert "FAILED" not in table
    assert "passed" in messages


def test_the_command_reports_a_failure(register, cli):
    register(Blind, modalities={"video"})
    code, table, messages = cli("check", "toy/sound", "--device", "cpu")
    assert code == 1
    assert [line.split()[1] for line in table.splitlines() if "FAILED" in line] == ["video_matters"]
    assert "never sees the pixels" in messages
    code, output, _ = cli("check", "toy/sound", "--device", "cpu", "--json")
    assert code == 1
    assert [row["name"] for row in json.loads(output) if row["status"] != "passed"] == [
        "video_matters[video]"
    ]


def test_a_models_own_prints_stay_out_of_the_json(register, cli):
    class Chatty(Sound):
        def encode_text(self, texts, context):
            print("debugging")
            return super().encode_text(texts, context)

    register(Chatty, modalities={"text"})
    assert json.loads(cli("check", "toy/sound", "--device", "cpu", "--json")[1])


def test_the_command_suggests_a_name(register, cli):
    register(Sound)
    code, _, messages = cli("check", "toy/sond")
    assert code == 2
    assert "Did you mean 'toy/sound'" in messages


def test_the_parametrisation_fails_skips_and_xfails_as_pytest_does():
    def run(encoder, name, **options):
        mark = parametrize_with_checks(encoder.spec, **options)
        dict(zip(mark.kwargs["ids"], mark.args[1], strict=True))[name](encoder)

    run(Blind(), "shape[video]")
    with pytest.raises(pytest.fail.Exception, match="never sees the pixels"):
        run(Blind(), "video_matters[video]")
    with pytest.raises(pytest.xfail.Exception, match="a control"):
        run(Blind(), "video_matters[video]", expected_failures={"video_matters[video]": "a control"})
    with pytest.raises(pytest.skip.Exception, match=r"shape\[video\]"):
        run(Crashing(), "video_matters[video]")


def test_the_checks_need_neither_pytest_nor_torch():
    code = "import sys, mveb_sdk.testing; print(*{'pytest', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_it_names_training_data_that_matches_nothing(cli, tmp_path):
    declared = ("Kinetics-400", "MSRVTTT2V", "Kinetcs400")
    script = f"from support import authors\nmodel = authors.Sound(training_datasets={declared})"
    (tmp_path / "declared.py").write_text(script)
    code, _, said = cli("check", f"{tmp_path}/declared.py:model")
    assert (code, "can be shown: Kinetcs400." in " ".join(said.split())) == (0, True)
