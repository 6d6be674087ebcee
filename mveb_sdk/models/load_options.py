"""Telling whether an adapter heeds the options that a result would be filed under."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mveb_sdk.encoders import Encoder, LoadOptions, ModelSpec
from mveb_sdk.models.lookup import Model


@dataclass
class OptionsInUse:
    read: set[str] = field(default_factory=set)

    def noted_in(self, model: Model) -> Model:
        """The same model, whose loader gets options that note each use."""
        read = self.read

        class Noting(LoadOptions):
            def __getattribute__(self, name: str) -> Any:
                read.update(("checkpoint", "dtype") if name == "__dict__" else (name,))
                return super().__getattribute__(name)

            def __eq__(self, other: object) -> bool:
                return LoadOptions(**asdict(self)) == other

            __hash__ = LoadOptions.__hash__

            def __reduce__(self) -> tuple[Any, ...]:
                return LoadOptions, tuple(asdict(self).values())

        def build(spec: ModelSpec, options: LoadOptions) -> Encoder:
            given = Noting(**asdict(options))
            return model.entry.load(spec, given)

        return replace(model, entry=replace(model.entry, loader=build))

    def ignored(self, model: Model, dtype: str | None) -> list[str]:
        """Those that differ from the model's own, and that the adapter has not looked at."""
        differs = {
            "checkpoint": model.spec != model.entry.spec,
            "dtype": dtype not in (None, model.spec.dtype),
        }
        return [name for name, is_given in differs.items() if is_given and name not in self.read]
