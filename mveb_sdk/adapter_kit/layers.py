"""Offer a language model's layers and poolings as named outputs.

Use this module to let users compare the layers of your model in one run. For a `chat.LastTokenEncoder`, you
need only pass its spec through `with_layers`. Another encoder computes the outputs with `poolings` and
`pooling_each_layer`.

Importing this module does not import torch, so that listing models stays fast.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from mveb_sdk.encoders import ModelSpec

__all__ = ["LAST", "MEAN", "pooling_each_layer", "poolings", "with_layers", "with_layers_of_config"]

LAST = "last"
"""The name of the output that is the final state of the last token."""
MEAN = "mean"
"""The name of the output that is the mean of the final states of all tokens."""


def with_layers(spec: ModelSpec, count: int) -> ModelSpec:
    """Return a copy of a spec that declares the outputs which a `chat.LastTokenEncoder` can give.

    They are the last token and the mean, of the final state and of each layer. The final state's last token
    stays the default, so the others are scored only if a user asks for them.

    Parameters
    ----------
    spec
        The model's spec.
    count
        The number of layers of the language model.

    Returns
    -------
    ModelSpec
        The spec, with its `outputs` and `default_output` replaced.

    Examples
    --------
    >>> from mveb_sdk import ModelSpec
    >>> from mveb_sdk.adapter_kit.layers import with_layers
    >>> spec = ModelSpec(name="me/chat", modalities={"video", "text"}, fusion="joint")
    >>> with_layers(spec, 2).outputs
    ('last', 'mean', 'layer-1', 'layer-2', 'layer-1-mean', 'layer-2-mean')
    """
    layers = [f"layer-{number}{ending}" for ending in ("", f"-{MEAN}") for number in range(1, count + 1)]
    return spec.replace(outputs=(LAST, MEAN, *layers), default_output=LAST)


def with_layers_of_config(spec: ModelSpec, config: Mapping[str, Any]) -> ModelSpec:
    """Return `with_layers` for the number of text layers that a model's config states.

    Use it as the `spec_for_config` of a `ModelEntry`, so that the outputs fit a user's checkpoint.

    Parameters
    ----------
    spec
        The model's spec.
    config
        The content of `config.json`. Its `num_hidden_layers` is read, from within `thinker_config` and
        `text_config` where those exist.

    Returns
    -------
    ModelSpec
        The spec with those outputs. If the config states no number, they are only `last` and `mean`.
    """
    for part in ("thinker_config", "text_config"):
        config = config.get(part) or config
    return with_layers(spec, config.get("num_hidden_layers") or 0)


def poolings(states: Any, mask: Any, layer: int | None = None) -> dict[str, Any]:
    """Pool hidden states into one vector for each item, both by the last token and by the mean.

    Parameters
    ----------
    states
        The hidden states, of shape (items, tokens, width). They must be padded on the left.
    mask
        The attention mask, of shape (items, tokens), with 0 for padding. If it is `None` or has another
        shape, the mean is left out.
    layer
        The number of the layer that gave the states, counted from 1. `None` stands for the final states.

    Returns
    -------
    dict[str, Any]
        Float32 tensors of shape (items, width), which are not normalised. Their names are `last` and `mean`,
        or `layer-N` and `layer-N-mean`.

    Examples
    --------
    >>> import torch
    >>> from mveb_sdk.adapter_kit.layers import poolings
    >>> states, mask = torch.tensor([[[9.0], [1.0], [3.0]]]), torch.tensor([[0, 1, 1]])
    >>> poolings(states, mask)
    {'last': tensor([[3.]]), 'mean': tensor([[2.]])}
    """
    import torch

    last, mean = (f"layer-{layer}", f"layer-{layer}-{MEAN}") if layer else (LAST, MEAN)
    pooled = {last: states[:, -1].to(torch.float32, copy=True)}  # a view would keep all of the states alive
    if mask is not None and mask.shape == states.shape[:-1]:
        is_padding = (mask == 0).to(states.device)[..., None]
        pooled[mean] = states.masked_fill(is_padding, 0).sum(1, dtype=torch.float32) / (~is_padding).sum(1)
    return pooled


@contextmanager
def pooling_each_layer(model: Any, mask: Any, is_wanted: bool = True) -> Iterator[dict[str, Any]]:
    """Collect the `poolings` of each decoder layer while the model runs within a `with` block.

    Use it in place of `output_hidden_states`, which keeps every layer's tokens and so takes gigabytes for one
    video.

    Parameters
    ----------
    model
        A transformers model. The layers are those in `model.get_decoder().layers`.
    mask
        The attention mask of the batch, which must be padded on the left. With `None`, the means are left
        out.
    is_wanted
        Whether to collect anything. If it is false, the dict stays empty.

    Yields
    ------
    dict[str, Any]
        A dict that fills as the model runs, with `layer-N` and `layer-N-mean` for each layer. Each is a
        float32 tensor of shape (items, width).
    """
    pooled: dict[str, Any] = {}

    def pool(number: int, _layer: Any, _inputs: Any, output: Any) -> None:
        pooled.update(poolings(output[0] if isinstance(output, tuple) else output, mask, number))

    with ExitStack() as undo:
        layers = getattr(model.get_decoder(), "layers", ()) if is_wanted else ()
        for number, layer in enumerate(layers, start=1):
            undo.enter_context(layer.register_forward_hook(partial(pool, number)))
        yield pooled
