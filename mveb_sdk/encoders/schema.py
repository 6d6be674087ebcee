"""The base of every validated, immutable settings object."""

from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mveb_sdk.errors import UsageError


def explain(error: ValidationError) -> str:
    """One clause per wrong field, without pydantic's links and type codes."""
    clauses = []
    for problem in error.errors():
        field = ".".join(map(str, problem["loc"]))
        reason = problem["msg"].removeprefix("Value error, ")
        clauses.append(f"{field}: {reason}" if field else reason)
    return "; ".join(clauses)


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    if not TYPE_CHECKING:  # type checkers keep the signature that pydantic derives from the fields

        def __init__(self, **values: Any) -> None:
            try:
                super().__init__(**values)
            except ValidationError as error:
                raise UsageError(f"Invalid {type(self).__name__}: {explain(error)}") from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})
