"""Choosing the checks that a spec calls for and running them, as a call or as one pytest test each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from traceback import walk_tb
from typing import TYPE_CHECKING, Literal

from mveb_sdk.encoders import DType, Encoder, ModelSpec
from mveb_sdk.errors import UsageError, unknown_name
from mveb_sdk.lookup import get_model
from mveb_sdk.models.model import Model, OptionsInUse
from mveb_sdk.testing.probe import Mix, Probe
from mveb_sdk.testing.rules import consistency, output, sensitivity
from mveb_sdk.testing.rules.rule import Rule, encoded_mixes

PURPOSES: Mapping[str, Sequence[Rule]] = {
    "output": output.OUTPUT_RULES,
    "consistency": consistency.CONSISTENCY_RULES,
    "sensitivity": sensitivity.SENSITIVITY_RULES,
    "edge cases": output.EDGES_RULES,
    "context": consistency.CONTEXT_RULES,
}
_PREREQUISITES = (output.SHAPE, output.FINITE)
if TYPE_CHECKING:
    import pytest


@dataclass(frozen=True)
class Outcome:
    """The result of one check of an adapter, as `check_model` returns it.

    Attributes
    ----------
    name
        The rule and its inputs, as in `video_matters[text+video]`. This is the name that `expected_failures`
        takes.
    purpose
        The group of the rule: `output`, `consistency`, `sensitivity`, `edge cases`, `context` or `loading`.
    rule
        The name of the rule alone, as in `video_matters`.
    inputs
        The modalities of the items that were encoded, as in `("text", "video")`. It is empty for a check of
        the loader.
    status
        How the check ended: `passed`, `failed`, `expected failure` or `blocked`. A blocked check was not run,
        because `shape` or `finite` fails on these inputs.
    message
        For a failure, what was seen and its likely cause. For an expected failure it is your reason, and for
        a blocked check it names the check to mend first. It is empty if the check passed.
    """

    name: str
    purpose: str
    rule: str
    inputs: Mix
    status: Literal["passed", "failed", "blocked", "expected failure"]
    message: str = ""

    @property
    def failed(self) -> bool:
        """Whether the status is `failed`. It is false for a blocked check and for an expected failure."""
        return self.status == "failed"


@dataclass(frozen=True)
class Check:
    """One rule, applied to one mix of modalities."""

    purpose: str
    rule: Rule
    mix: Mix
    excuse: str | None = None
    """The reason why this check is expected to fail, or `None` if it must pass."""

    @property
    def name(self) -> str:
        """The rule's name with the modalities that it is checked on, such as `rule[video+text]`."""
        return f"{self.rule.name}[{'+'.join(self.mix)}]"

    def run(self, probe: Probe) -> Outcome:
        """Run the check on the probe's encoder, and return its outcome. An encoder's exception is a failure.

        A check that is expected to fail, and passes, counts as failed too.
        """
        passed = Outcome(self.name, self.purpose, self.rule.name, self.mix, "passed")
        if blocker := self._blocker(probe):
            return replace(passed, status="blocked", message=f"Not run until {blocker.name} passes.")
        fault = self._fault(probe)
        if self.excuse and fault:
            return replace(passed, status="expected failure", message=self.excuse)
        if self.excuse:
            return replace(passed, status="failed", message="It passes: take it out of expected_failures.")
        if fault:
            message = f"{self.rule.statement} {fault}. Likely cause: {self.rule.likely_cause}."
            return replace(passed, status="failed", message=message)
        return passed

    def _fault(self, probe: Probe) -> str | None:
        """Return the fault of the model's first output that breaks the rule, or `None` if none does."""
        for output_probe in probe.of_each_output():
            if fault := self._fault_of_output(output_probe):
                return (
                    fault
                    if output_probe.output == probe.spec.default_output
                    else f"{fault} (output {output_probe.output!r})"
                )
        return None

    def _fault_of_output(self, probe: Probe) -> str | None:
        """Return how the probe's output breaks the rule, or `None`. An exception is returned as a fault."""
        try:
            return self.rule.find_fault(probe, self.mix)
        except Exception as error:
            return (
                f"It raised {type(error).__name__}: {str(error).rstrip('.')}{_origin(error, probe.encoder)}"
            )

    def _blocker(self, probe: Probe) -> Check | None:
        """Return the failing check of shape or finite values that makes this one pointless, or `None`."""
        is_encoded_whole = self.mix in encoded_mixes(probe.spec)
        mixes: list[Mix] = [self.mix] if is_encoded_whole else [(name,) for name in self.mix]
        for mix in mixes:
            for rule in _PREREQUISITES:
                if rule is self.rule:
                    return None
                check = Check("output", rule, mix)
                if check._fault(probe):
                    return check
        return None


def _origin(error: Exception, encoder: Encoder) -> str:
    """Return ` (at file:line)` for the last line of the adapter's package that the error passed through.

    The text is empty if the error passed through none.
    """
    package = type(encoder).__module__.partition(".")[0]
    where = ""
    for frame, line in walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__", "").partition(".")[0] == package:
            where = f" (at {Path(frame.f_code.co_filename).name}:{line})"
    return where


def checks_for(spec: ModelSpec, expected_failures: Mapping[str, str] | None = None) -> list[Check]:
    """Return the checks that a model's spec calls for, without running them.

    `expected_failures` maps a check's name to the reason why it fails. An unknown name or a blank reason
    raises `UsageError`.
    """
    checks = [
        Check(purpose, rule, mix)
        for purpose, rules in PURPOSES.items()
        for rule in rules
        for mix in rule.applies_to(spec)
    ]
    names = [check.name for check in checks]
    excuses = expected_failures or {}
    for name, reason in excuses.items():
        if name not in names:
            raise unknown_name("check", name, names)
        if not reason.strip():
            raise UsageError(f"The expected failure of {name} needs a written reason.")
    return [replace(check, excuse=excuses.get(check.name)) for check in checks]


def check_model(
    model: Encoder | str | Model,
    checkpoint: str | Path | None = None,
    *,
    device: str | None = None,
    dtype: DType | None = None,
    trust_remote_code: bool = False,
    clips: Sequence[str | Path] = (),
    expected_failures: Mapping[str, str] | None = None,
    track: Callable[[Sequence[Check]], Iterable[Check]] = iter,
) -> list[Outcome]:
    """Run each check that the model's spec calls for, and return the outcomes.

    The checks encode a few synthetic texts, images, clips and sounds, so they need no data. A failed check
    raises nothing, and an exception in the encoder counts as a failure.

    Parameters
    ----------
    model
        A model's name, what `get_model` returned, or an encoder that you have loaded.
    checkpoint
        Other weights to load with the named model's adapter: a file, a folder or a Hub id. `None` loads the
        model's own.
    device
        The device to load the named model on, such as `cpu` or `cuda:0`. `None` takes the best one.
    dtype
        The precision to load the named model in. For a loaded encoder, it only says which precision that runs
        in, since half precision is allowed more noise. `None` means the spec's `dtype`.
    trust_remote_code
        Whether the named model may run Python code from its own repository.
    clips
        Two or three different media files to use in place of the synthetic video and sound. Give them for a
        model that responds only to real content, such as speech.
    expected_failures
        For each check that this model cannot pass, by name, the reason why, as in
        `{"silence[audio]": "It needs speech."}`. If such a check passes, it counts as failed. `None` expects
        all to pass.
    track
        A function that wraps the list of checks to show progress, such as `tqdm` or `rich.progress.track`. By
        default nothing is shown.

    Returns
    -------
    list[Outcome]
        The outcome of each rule on each mix of modalities that it applies to.

    Raises
    ------
    UsageError
        If the model is unknown, if a loaded encoder comes with `checkpoint` or `device`, if `clips` are not
        two or three different ones, or if an expected failure has an unknown name or no reason.
    ModelError
        If the model cannot be loaded, or lacks a method that its spec calls for.
    MediaError
        If one of `clips` cannot be read.

    Notes
    -----
    These are the rules. A move of a vector is measured as a share of its length.

    | Rule | What it asks |
    |---|---|
    | `shape` | A batch gives one row for each item, of the size `embed_dim` if the spec states it. |
    | `finite` | No value is NaN or infinite. |
    | `one_space` | All modalities give vectors of one size. |
    | `repeatable` | A second call moves a vector by at most 0.1%, or 2% in half precision. |
    | `batch_mates` | Joining a batch moves a vector by at most 5%, or 10% in half precision. |
    | `order` | Reversing a batch reverses its rows, within the same limits. |
    | `inputs_unchanged` | The encoder does not write to its input arrays. |
    | `preprocessor_copies` | The preprocessor can be copied to a worker process. |
    | `distinct` | Different inputs give different vectors. |
    | `text_matters`, `image_matters` | Other content of the same size gives another vector. |
    | `video_matters`, `audio_matters` | The same holds for a clip and for a sound. |
    | `one_frame`, `short_audio`, `silence` | One frame, 10 ms of sound and silence give usable vectors. |
    | `long_text`, `empty_text` | A text of 1,100 words and an empty text give usable vectors. |
    | `ignored_context` | The fields of the context that the spec `ignores` change no vector. |

    `batch_mates` and `order` also allow no more than half of the distance to the nearest other test item. For
    a model given by name, a failed outcome `uses_checkpoint`, `uses_dtype` or `uses_weight_set` is added if
    you changed that option and the loader never read it.

    Examples
    --------
    This encoder gives every clip the same vector, and two checks find that.

    >>> import numpy as np
    >>> from mveb_sdk import ModelSpec
    >>> from mveb_sdk.testing import check_model
    >>> class Blind:
    ...     spec = ModelSpec(name="me/blind", modalities={"video"})
    ...
    ...     def encode_video(self, clips, context):
    ...         return np.ones((len(clips), 4))
    >>> failures = [outcome for outcome in check_model(Blind()) if outcome.failed]
    >>> [outcome.name for outcome in failures]
    ['distinct[video]', 'video_matters[video]']
    >>> print(failures[0].message)
    Different inputs give different vectors. ... Likely cause: the input never reaches the model, ...
    """
    named_model = None
    options = OptionsInUse()
    if isinstance(model, str | Model):
        named_model = get_model(model, checkpoint)
        model = options.noted_in(named_model).load(device, dtype, trust_remote_code)
    elif checkpoint or device:
        raise UsageError("checkpoint and device apply to a model's name. This encoder is loaded already.")
    probe = Probe(model, clips, dtype)
    outcomes = [check.run(probe) for check in track(checks_for(model.spec, expected_failures))]
    ignored_options = options.ignored(named_model, dtype) if named_model else ()
    return outcomes + [_ignored_option(name) for name in ignored_options]


def _ignored_option(name: str) -> Outcome:
    """Return the failed outcome for a loader that never read the option `name`."""
    message = (
        f"The loader heeds its options. It never read options.{name}, so a result would be filed under a "
        f"{name} that was not used. Likely cause: it takes the {name} from the spec, or from a constant."
    )
    return Outcome(f"uses_{name}", "loading", f"uses_{name}", (), "failed", message)


def assert_conforms(
    model: Encoder | str | Model,
    *,
    dtype: DType | None = None,
    clips: Sequence[str | Path] = (),
    expected_failures: Mapping[str, str] | None = None,
) -> None:
    """Run the checks of `check_model`, and raise an error if any of them fails.

    Use it for a single test in any test framework. For other weights, pass `get_model(name, checkpoint)`.

    Parameters
    ----------
    model
        A model's name, what `get_model` returned, or an encoder that you have loaded.
    dtype
        The precision to load the named model in, or the one that a loaded encoder runs in. `None` means the
        spec's `dtype`.
    clips
        Two or three different media files to use in place of the synthetic video and sound.
    expected_failures
        For each check that this model cannot pass, by name, the reason why. If such a check passes, it counts
        as failed. `None` expects all to pass.

    Raises
    ------
    AssertionError
        If a check fails. The message lists each failed check with its likely cause.
    MvebError
        If the checks cannot be run, as for `check_model`.

    Examples
    --------
    >>> import numpy as np
    >>> from mveb_sdk import ModelSpec
    >>> from mveb_sdk.testing import assert_conforms
    >>> class MeanColour:
    ...     spec = ModelSpec(name="me/colour", modalities={"video"})
    ...
    ...     def encode_video(self, clips, context):
    ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
    >>> assert_conforms(MeanColour())
    """
    outcomes = check_model(model, dtype=dtype, clips=clips, expected_failures=expected_failures)
    failures = [f"{outcome.name}: {outcome.message}" for outcome in outcomes if outcome.failed]
    if failures:
        raise AssertionError("\n".join([f"{len(failures)} of {len(outcomes)} checks failed.", *failures]))


@dataclass(frozen=True)
class BoundCheck:
    """One check, which a test gets as its argument `check` and calls with the encoder.

    `parametrize_with_checks` makes these objects, so you need the class only to annotate your test. The
    checks of one test function share the vectors that they have computed, as long as they get the same
    encoder object.
    """

    _check: Check
    _probes: dict[object, Probe]

    def __call__(
        self, encoder: Encoder, *, dtype: DType | None = None, clips: Sequence[str | Path] = ()
    ) -> None:
        """Run the check on an encoder, within a pytest test.

        If the check fails, the test fails with the likely cause. A blocked check skips the test, and an
        expected failure marks it as xfailed.

        Parameters
        ----------
        encoder
            The loaded encoder.
        dtype
            The precision that the encoder runs in, since half precision is allowed more noise. `None` means
            the spec's `dtype`.
        clips
            Two or three different media files to use in place of the synthetic video and sound.
        """
        import pytest

        key = (id(encoder), dtype, *clips)  # the probe holds the encoder, so its id is not reused
        if key not in self._probes:
            self._probes.clear()
            self._probes[key] = Probe(encoder, clips, dtype)
        outcome = self._check.run(self._probes[key])
        if outcome.failed:
            pytest.fail(f"{outcome.name}: {outcome.message}", pytrace=False)
        if outcome.status == "blocked":
            pytest.skip(outcome.message)
        if outcome.status == "expected failure":
            pytest.xfail(outcome.message)


def parametrize_with_checks(
    model: ModelSpec | str, *, expected_failures: Mapping[str, str] | None = None
) -> pytest.MarkDecorator:
    """Return a pytest decorator that runs a test once for each check that a model's spec calls for.

    The test must take an argument named `check`, which is a `BoundCheck`, and call it with the encoder. The
    decorator loads no model. Load yours in a fixture with module scope, so that it is loaded only once.
    `check_model` lists the rules.

    Parameters
    ----------
    model
        The model's spec, or its name as `get_model` takes it.
    expected_failures
        For each check that this model cannot pass, by name, the reason why, as in
        `{"silence[audio]": "It needs speech."}`. If such a check passes, its test fails. `None` expects all
        to pass.

    Returns
    -------
    pytest.MarkDecorator
        The decorator. Each test's id is the name of its check, such as `shape[video]`.

    Raises
    ------
    UsageError
        If the model is unknown, or if an expected failure has an unknown name or no reason.

    Examples
    --------
    Put this into a test file, and run pytest on it.

    >>> import numpy as np
    >>> import pytest
    >>> from mveb_sdk import ModelSpec
    >>> from mveb_sdk.testing import parametrize_with_checks
    >>> class MeanColour:
    ...     spec = ModelSpec(name="me/colour", modalities={"video"})
    ...
    ...     def encode_video(self, clips, context):
    ...         return np.stack([clip.frames.mean(axis=(0, 1, 2)) for clip in clips])
    >>> @pytest.fixture(scope="module")
    ... def encoder():
    ...     return MeanColour()
    >>> @parametrize_with_checks(MeanColour.spec)
    ... def test_conforms(check, encoder):
    ...     check(encoder)
    """
    import pytest

    checks = checks_for(get_model(model).spec if isinstance(model, str) else model, expected_failures)
    probes: dict[object, Probe] = {}
    bound = [BoundCheck(check, probes) for check in checks]
    return pytest.mark.parametrize("check", bound, ids=[check.name for check in checks])
