"""Check that an adapter keeps the contract that the SDK relies on.

These are the checks of `mveb-sdk check`. `check_model` returns their outcomes, `assert_conforms` raises an
error if any fails, and `parametrize_with_checks` makes a pytest test of each.
"""

from mveb_sdk.testing.conformance import (
    BoundCheck,
    Outcome,
    assert_conforms,
    check_model,
    parametrize_with_checks,
)

__all__ = ["BoundCheck", "Outcome", "assert_conforms", "check_model", "parametrize_with_checks"]
