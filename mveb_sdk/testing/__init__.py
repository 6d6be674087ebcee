"""Checks that an adapter keeps the contract, as a call, an assertion and a pytest parametrisation."""

from mveb_sdk.testing.conformance import (
    BoundCheck,
    Outcome,
    assert_conforms,
    check_model,
    parametrize_with_checks,
)

__all__ = ["BoundCheck", "Outcome", "assert_conforms", "check_model", "parametrize_with_checks"]
