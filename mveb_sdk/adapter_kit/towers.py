"""Make a language model's towers for frames and sound encode each clip and each sound once in a run.

A tower is the part of a model that encodes one modality. Use this module if your model gets the same clip
with several prompts. A model that reads the text first has no prefix to share between those prompts, but it
can still reuse what its towers gave.
"""

import inspect
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mveb_sdk.encoders.dispatch import run_memory

__all__ = ["reuse_towers"]

_MOST_BYTES = 2 << 30
_STATES = ("last_hidden_state", "pooler_output")
_STACKED = "deepstack_features"


def reuse_towers(model: torch.nn.Module) -> None:
    """Change a model's towers in place, so that within a run they reuse their output for a repeated input.

    Each tower keeps its latest 2 GiB of inputs and outputs on its device. Outside a run, it works as before.

    Parameters
    ----------
    model
        The loaded model. Its towers are the transformers models within it that take the shapes of their
        inputs as `grid_thw` or `feature_lens`. They must have the same weights for every context. A model
        without such towers stays as it is.
    """
    for tower in (module for module in model.modules() if hasattr(module, "from_pretrained")):
        parameters = inspect.signature(type(tower).forward).parameters
        if "grid_thw" in parameters:
            tower.forward = _EachOnce(tower, tower.forward, "grid_thw", axis=0)
        elif "feature_lens" in parameters:
            tower.forward = _EachOnce(tower, tower.forward, "feature_lens", axis=1)


@dataclass
class _Encoded:
    """One input of a tower (a model's encoder of frames or sound), with the states that it gave."""

    values: Tensor
    output_type: type
    states: list[Tensor]

    @property
    def size(self) -> int:
        """The bytes that the input and its states take."""
        return sum(each.nbytes for each in (self.values, *self.states))


@dataclass(eq=False)
class _EachOnce:
    """A replacement for a tower's `forward` that encodes each input once, and keeps the latest 2 GiB.

    The tower is a model's encoder of frames or sound. It takes its inputs joined along `axis`, and their
    shapes under the keyword named by `shapes`.
    """

    tower: Any
    forward: Callable[..., Any]
    shapes: str
    axis: int

    def __call__(self, *arguments: Tensor, **options: Any) -> Any:
        """Return the wrapped encoder's output, and encode only the inputs that the run's memory lacks.

        Outside a run, or with arguments that this class does not know, call that encoder unchanged.
        """
        memory = run_memory.get()
        shapes = options.get(self.shapes)
        tensor_names = {name for name, value in options.items() if isinstance(value, Tensor)}
        is_understood = len(arguments) == 1 and tensor_names <= {self.shapes, "aftercnn_lens"}
        if memory is None or shapes is None or not is_understood:
            return self.forward(*arguments, **options)
        recent: OrderedDict[Hashable, _Encoded] = memory.setdefault(id(self), OrderedDict())
        inputs = arguments[0].split(self._lengths(shapes), self.axis)
        sums = torch.stack([each.sum(dtype=torch.float32) for each in inputs])
        keys = list(zip(map(str, shapes.tolist()), sums.tolist(), strict=True))
        encoded = {
            row: recent[key]
            for row, key in enumerate(keys)
            if key in recent and torch.equal(recent[key].values, inputs[row])
        }
        if new_rows := [row for row in range(len(keys)) if row not in encoded]:
            options |= {name: options[name][new_rows] for name in tensor_names}
            encoded.update(
                zip(new_rows, self._encode([inputs[row] for row in new_rows], options), strict=True)
            )
        for row, key in enumerate(keys):
            recent[key] = encoded[row]
            recent.move_to_end(key)
        excess = sum(each.size for each in recent.values()) - _MOST_BYTES
        while excess > 0:
            excess -= recent.popitem(last=False)[1].size
        return _joined([encoded[row] for row in range(len(keys))])

    def _lengths(self, shapes: Tensor) -> list[int]:
        """Return each input's length along the joined axis, which is the product of its shape."""
        return shapes.reshape(len(shapes), -1).prod(dim=1).tolist()

    def _encode(self, inputs: Sequence[Tensor], options: dict[str, Any]) -> Iterator[_Encoded]:
        """Run the wrapped encoder once on all `inputs`, and yield each input with its part of the output."""
        shapes = options[self.shapes]
        output = self.forward(torch.cat(list(inputs), self.axis), **options | {"output_hidden_states": False})
        if self.axis:
            shapes = self.tower._get_feat_extract_output_lengths(shapes)[1]
        lengths = self._lengths(shapes)
        present = [output[name] for name in _STATES if name in output]
        pieces = [
            # Some states have one row for each four patches.
            states.split([length * len(states) // sum(lengths) for length in lengths])
            for states in (*present, *output.get(_STACKED, ()))
        ]
        # The pieces are copied, since a view would keep its whole batch alive.
        for values, *states in zip(inputs, *pieces, strict=True):
            yield _Encoded(values.clone(), type(output), [each.clone() for each in states])


def _joined(encoded: Sequence[_Encoded]) -> Any:
    """Join the states of several inputs into one output, of the type that the wrapped encoder returns."""
    states = [torch.cat(parts) for parts in zip(*(each.states for each in encoded), strict=True)]
    output_type = encoded[0].output_type
    stacked = {_STACKED: states[len(_STATES) :]} if hasattr(output_type, _STACKED) else {}
    return output_type(**dict(zip(_STATES, states, strict=False)), **stacked)
