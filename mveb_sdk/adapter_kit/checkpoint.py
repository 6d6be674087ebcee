"""One way to load a transformers checkpoint, whether it is the makers', fine-tuned whole, or a LoRA."""

from collections.abc import Sequence
from typing import Any

from mveb_sdk.adapter_kit.lora import apply_lora, lora_base
from mveb_sdk.adapter_kit.weights import holds_any, load_preprocessing, load_pretrained
from mveb_sdk.encoders import LoadOptions, ModelSpec


class Checkpoint:
    def __init__(self, spec: ModelSpec, options: LoadOptions) -> None:
        self._spec, self._options = spec, options
        base = lora_base(options) if spec.adapted_from else None
        self.is_lora = base is not None
        self._whole = base or options

    def config(self, config_class: Any) -> Any:
        return config_class.from_pretrained(self._whole.checkpoint, revision=self._whole.revision)

    def model(self, model_class: Any, **kwargs: Any) -> Any:
        """Takes the keywords of `load_pretrained`."""
        model = load_pretrained(model_class, self._whole, **kwargs)
        if self.is_lora:
            apply_lora(model, self._options)
        return model

    def preprocessing(self, part_class: Any, files: Sequence[str]) -> Any:
        """The tokenizer or processor of the nearest checkpoint that holds one of `files`."""
        source = self._options if self.is_lora and holds_any(self._options, files) else self._whole
        return load_preprocessing(part_class, self._spec, source, files)
