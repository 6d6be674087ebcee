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
from mveb_sdk.models.model import OptionsInUse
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
    name: str
    """The rule and its inputs, as in `video_matters[text+video]`."""
    purpose: str
    rule: str
    inputs: Mix
    status: Literal["passed", "failed", "blocked", "expected failure"]
    """`blocked`: not run, because these inputs give no usable vectors at all."""
    message: str = ""

    @property
    def failed(self) -> bool:
        return self.status == "failed"


@dataclass(frozen=True)
class Check:
    purpose: str
    rule: Rule
    mix: Mix
    excuse: str | None = None

    @property
    def name(self) -> str:
        return f"{self.rule.name}[{'+'.join(self.mix)}]"

    def run(self, probe: Probe) -> Outcome:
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
        """That of the first output that has one."""
        for own in probe.of_each_output():
            if fault := self._fault_of_output(own):
                return (
                    fault if own.output == probe.spec.default_output else f"{fault} (output {own.output!r})"
                )
        return None

    def _fault_of_output(self, probe: Probe) -> str | None:
        try:
            return self.rule.find_fault(probe, self.mix)
        except Exception as error:
            return (
                f"It raised {type(error).__name__}: {str(error).rstrip('.')}{_origin(error, probe.encoder)}"
            )

    def _blocker(self, probe: Probe) -> Check | None:
        whole = self.mix in encoded_mixes(probe.spec)
        for mix in [self.mix] if whole else [(name,) for name in self.mix]:
            for rule in _PREREQUISITES:
                if rule is self.rule:
                    return None
                check = Check("output", rule, mix)
                if check._fault(probe):
                    return check
        return None


def _origin(error: Exception, encoder: Encoder) -> str:
    """The last line of the adapter's own package that the error passed through."""
    package, where, trace = type(encoder).__module__.partition(".")[0], "", error.__traceback__
    for frame, line in walk_tb(trace):
        if frame.f_globals.get("__name__", "").partition(".")[0] == package:
            where = f" (at {Path(frame.f_code.co_filename).name}:{line})"
    return where


def checks_for(spec: ModelSpec, expected_failures: Mapping[str, str] | None = None) -> list[Check]:
    checks = [
        Check(purpose, rule, mix)
        for purpose, rules in PURPOSES.items()
        for rule in rules
        for mix in rule.applies_to(spec)
    ]
    names, excuses = [check.name for check in checks], expected_failures or {}
    for name, reason in excuses.items():
        if name not in names:
            raise unknown_name("check", name, names)
        if not reason.strip():
            raise UsageError(f"The expected failure of {name} needs a written reason.")
    return [replace(check, excuse=excuses.get(check.name)) for check in checks]


def check_model(
    model: Encoder | str,
    checkpoint: str | Path | None = None,
    *,
    device: str | None = None,
    dtype: DType | None = None,
    trust_remote_code: bool = False,
    clips: Sequence[str | Path] = (),
    expected_failures: Mapping[str, str] | None = None,
    track: Callable[[Sequence[Check]], Iterable[Check]] = iter,
) -> list[Outcome]:
    """One outcome for each check that the model's spec calls for.

    `model` is a registered name or a live encoder, for which `dtype` only says what it runs in.
    `clips` are two or three media files to use in place of the synthetic video and sound.
    `expected_failures` maps a check's name to the reason why this model cannot pass it.
    `track` wraps the loop over the checks, as `rich.progress.track` and `tqdm` do.
    """
    found, options = None, OptionsInUse()
    if isinstance(model, str):
        found = get_model(model, checkpoint)
        model = options.noted_in(found).load(device, dtype, trust_remote_code)
    elif checkpoint or device:
        raise UsageError("checkpoint and device apply to a model's name. This encoder is loaded already.")
    probe = Probe(model, clips, dtype)
    outcomes = [check.run(probe) for check in track(checks_for(model.spec, expected_failures))]
    return outcomes + [_ignored_option(name) for name in (options.ignored(found, dtype) if found else ())]


def _ignored_option(name: str) -> Outcome:
    message = (
        f"The loader heeds its options. It never read options.{name}, so a result would be filed under a "
        f"{name} that was not used. Likely cause: it takes the {name} from the spec, or from a constant."
    )
    return Outcome(f"uses_{name}", "loading", f"uses_{name}", (), "failed", message)


def assert_conforms(
    model: Encoder | str,
    *,
    dtype: DType | None = None,
    clips: Sequence[str | Path] = (),
    expected_failures: Mapping[str, str] | None = None,
) -> None:
    """Raise an AssertionError that lists every failed check."""
    outcomes = check_model(model, dtype=dtype, clips=clips, expected_failures=expected_failures)
    failures = [f"{outcome.name}: {outcome.message}" for outcome in outcomes if outcome.failed]
    if failures:
        raise AssertionError("\n".join([f"{len(failures)} of {len(outcomes)} checks failed.", *failures]))


@dataclass(frozen=True)
class BoundCheck:
    """Call it with the encoder. The checks of one test function share the vectors they have computed."""

    _check: Check
    _probes: dict[object, Probe]

    def __call__(
        self, encoder: Encoder, *, dtype: DType | None = None, clips: Sequence[str | Path] = ()
    ) -> None:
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
    """Run a test once for each check that a spec, or a registered model's, calls for. Nothing is loaded.

    The test takes an argument named `check`, and calls it with the encoder:

        @parametrize_with_checks("me/mine")
        def test_conforms(check, encoder):  # encoder: your own module-scoped fixture
            check(encoder)
    """
    import pytest

    checks = checks_for(get_model(model).spec if isinstance(model, str) else model, expected_failures)
    probes: dict[object, Probe] = {}
    bound = [BoundCheck(check, probes) for check in checks]
    return pytest.mark.parametrize("check", bound, ids=[check.name for check in checks])
