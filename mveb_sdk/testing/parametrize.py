"""The checks as one pytest test each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mveb_sdk.encoders import DType, Encoder, ModelSpec
from mveb_sdk.models.lookup import get_model
from mveb_sdk.testing.conformance import Check, checks_for
from mveb_sdk.testing.probe import Probe

if TYPE_CHECKING:
    import pytest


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
