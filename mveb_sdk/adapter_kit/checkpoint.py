"""Load a transformers checkpoint: the published one, a fully fine-tuned one, or a LoRA.

Start here if transformers can load your model. With `Checkpoint`, your adapter accepts each kind of
checkpoint that a user may give, and refuses one whose weights do not fit.
"""

from pathlib import Path
from typing import Any

from mveb_sdk.adapter_kit.layouts import lone_weights_file
from mveb_sdk.adapter_kit.lora import apply_lora, lora_base
from mveb_sdk.adapter_kit.weights import (
    PROCESSOR_FILES,
    TOKENIZER_FILES,
    holds_any,
    load_preprocessing,
    load_pretrained,
    named_model,
)
from mveb_sdk.encoders import LoadOptions, ModelSpec

__all__ = ["Checkpoint", "has_chat_processor"]


class Checkpoint:
    """Load the model, config, tokenizer and processor of the checkpoint that `options` names.

    The checkpoint may be a Hub id, a folder that `save_pretrained` wrote, a single file of weights, or a
    LoRA. Training often saves the weights alone. So a config, tokenizer or processor that the checkpoint
    lacks comes from the LoRA's base, or else, with a warning, from the model that the spec is `adapted_from`.

    Parameters
    ----------
    spec
        The spec that your loader was given. If a user names another checkpoint than the model's own, its
        `adapted_from` already names your model, whose name must then be a repository on the Hub. If your
        model only borrows another repository's weights, pass `spec.replace(adapted_from="org/repo@commit")`.
    options
        The options that your loader was given.
    base
        The options that load the base model, if the checkpoint is a LoRA and you want to choose its base.
        With `None`, a LoRA is applied to the base that it names. The checkpoint is then recognised as a LoRA
        only if the spec has `adapted_from`.

    Attributes
    ----------
    is_lora
        Whether the checkpoint is a LoRA.

    Raises
    ------
    ModelError
        If a LoRA names no base, or if a local checkpoint has no `config.json` and the spec has no
        `adapted_from`.

    Examples
    --------
    This saves a tiny model with random weights, and loads it as an adapter would.

    >>> from transformers import AutoModel, ViTConfig, ViTModel
    >>> from mveb_sdk import LoadOptions, ModelSpec
    >>> from mveb_sdk.adapter_kit.checkpoint import Checkpoint
    >>> config = ViTConfig(hidden_size=12, intermediate_size=12, num_hidden_layers=1)
    >>> ViTModel(config).save_pretrained("tiny")
    >>> spec = ModelSpec(name="me/tiny", modalities={"video"})
    >>> model = Checkpoint(spec, LoadOptions("tiny", dtype="bfloat16")).model(AutoModel)
    >>> type(model).__name__, model.dtype, model.training
    ('ViTModel', torch.bfloat16, False)
    """

    def __init__(self, spec: ModelSpec, options: LoadOptions, *, base: LoadOptions | None = None) -> None:
        self._spec, self._options = spec, options
        # A model without `adapted_from` is not a LoRA, so the Hub need not be asked.
        base = base or (lora_base(options) if spec.adapted_from else None)
        self.is_lora = base is not None
        self._whole = base or options
        # Training often saves the weights alone.
        lacks_config = Path(self._whole.checkpoint).exists() and not holds_any(self._whole, ["config.json"])
        self._described = named_model(spec, self._whole, "config.json") if lacks_config else self._whole

    def config(self, config_class: Any) -> Any:
        """Load the config of the checkpoint, or of its base if it is a LoRA or has no config.

        Parameters
        ----------
        config_class
            The transformers class to load it with, such as `AutoConfig`.

        Returns
        -------
        Any
            The config. You can change it, and then pass it to `model` as `config=`.
        """
        return config_class.from_pretrained(self._described.checkpoint, revision=self._described.revision)

    def model(self, model_class: Any, *, merge_lora: bool = False, **kwargs: Any) -> Any:
        """Load the model, and apply the LoRA if the checkpoint is one.

        Parameters
        ----------
        model_class
            The transformers class to load it with, such as `AutoModel`.
        merge_lora
            Whether to add a LoRA to the base's weights. The model is then faster, but in half precision small
            updates are rounded away.
        **kwargs
            Further arguments for `weights.load_pretrained`, such as `unused`. It passes those that it does
            not know, such as `config`, to `from_pretrained`.

        Returns
        -------
        Any
            The model in eval mode, on `options.device` and in `options.dtype`.

        Raises
        ------
        ModelError
            If the weights cannot be read or do not fit the model, or if a LoRA changes nothing.
        """
        if "config" not in kwargs and (
            self._described is not self._whole
            or lone_weights_file(self._whole.checkpoint, self._whole.weight_set)
        ):
            from transformers import AutoConfig

            kwargs["config"] = self.config(getattr(model_class, "config_class", None) or AutoConfig)
        model = load_pretrained(model_class, self._whole, **kwargs)
        if self.is_lora:
            apply_lora(model, self._options, merge=merge_lora)
        return model

    def tokenizer(self, tokenizer_class: Any) -> Any:
        """Load the checkpoint's tokenizer, or that of its base if it has none.

        Parameters
        ----------
        tokenizer_class
            The transformers class to load it with, such as `AutoTokenizer`.

        Returns
        -------
        Any
            The tokenizer.

        Raises
        ------
        ModelError
            If the checkpoint has no tokenizer, and the spec has no `adapted_from`.
        """
        lora_has_it = self.is_lora and holds_any(self._options, TOKENIZER_FILES)
        return self._preprocessing(tokenizer_class, TOKENIZER_FILES, lora_has_it)

    def processor(self, processor_class: Any) -> Any:
        """Load the checkpoint's processor for images, video or sound, or that of its base if it has none.

        For a processor that also holds the tokenizer, use `chat_processor`.

        Parameters
        ----------
        processor_class
            The transformers class to load it with, such as `AutoImageProcessor` or `AutoFeatureExtractor`.

        Returns
        -------
        Any
            The processor.

        Raises
        ------
        ModelError
            If the checkpoint has no processor, and the spec has no `adapted_from`.
        """
        lora_has_it = self.is_lora and holds_any(self._options, PROCESSOR_FILES)
        return self._preprocessing(processor_class, PROCESSOR_FILES, lora_has_it)

    def chat_processor(self, processor_class: Any) -> Any:
        """Load the checkpoint's processor that includes the tokenizer, or that of its base if it has none.

        Parameters
        ----------
        processor_class
            The transformers class to load it with, such as `AutoProcessor`.

        Returns
        -------
        Any
            The processor. That of a LoRA is used only if the LoRA has both the processor's files and the
            tokenizer's.

        Raises
        ------
        ModelError
            If the checkpoint has no tokenizer, and the spec has no `adapted_from`.
        """
        lora_has_it = self.is_lora and has_chat_processor(self._options)
        return self._preprocessing(processor_class, TOKENIZER_FILES, lora_has_it)

    def _preprocessing(self, part_class: Any, files: tuple[str, ...], lora_has_it: bool) -> Any:
        """Load a tokenizer or processor from the LoRA if `lora_has_it`, and else from the full checkpoint.

        If that holds none of `files`, it comes from the model that the spec is `adapted_from`.
        """
        source = self._options if lora_has_it else self._whole
        return load_preprocessing(part_class, self._spec, source, files)


def has_chat_processor(options: LoadOptions) -> bool:
    """Return whether the checkpoint has the files of both a processor and a tokenizer.

    Ask this before you load a processor yourself. Without the tokenizer's files, transformers builds a
    tokenizer that has no vocabulary, and does not say so.

    Parameters
    ----------
    options
        The options that name the checkpoint.

    Returns
    -------
    bool
        Whether it holds one of `weights.PROCESSOR_FILES` and one of `weights.TOKENIZER_FILES`.
    """
    return holds_any(options, PROCESSOR_FILES) and holds_any(options, TOKENIZER_FILES)
