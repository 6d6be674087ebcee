"""Faster CPU kernels that give torch's results for linear layers, attention and GELU.

On many processors, torch's matrix products and attention take twice as long as those of oneDNN, which ships
inside torch. Each call is sent to whichever is faster on this machine. An adapter gets these kernels through
`kernels.CpuKernels`, and needs this module only to join a linear layer and a GELU into one call.
"""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode, handle_torch_function, has_torch_function

__all__ = ["linear_and_gelu"]

_FLOATS = (torch.float32, torch.bfloat16)
_LEAST_PRODUCTS = 1 << 22
"""The fewest multiplications in a call worth replacing. A smaller one would not repay the time to choose."""
_LEAST_GAIN, _REPEATS = 1.1, 12
_MOST_PACKED_BYTES = 2 << 30
_TYPICAL_ROWS = 512
_SHORT_SEQUENCE, _LONG_SEQUENCE = 128, 1024
_SCORES_AT_ONCE, _VALUES_AT_ONCE = 1 << 21, 1 << 18
_GELU = math.sqrt(8 / math.pi)


def linear_and_gelu(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Apply a linear layer and then the exact GELU, as one call that the faster kernels can run in one pass.

    Without `kernels.CpuKernels`, it is the same as `gelu(linear(rows, weight, bias))`.

    Parameters
    ----------
    rows
        The input, of shape (..., in features).
    weight
        The layer's weight, of shape (out features, in features).
    bias
        The layer's bias, of shape (out features,), or `None` if it has none.

    Returns
    -------
    Tensor
        The result, of shape (..., out features).
    """
    if has_torch_function((rows,)):
        result: Tensor = handle_torch_function(linear_and_gelu, (rows,), rows, weight, bias)
        return result
    return functional.gelu(functional.linear(rows, weight, bias))


class FasterOperators(TorchFunctionMode):
    """A context in which faster CPU kernels replace torch's operators, on the thread that enters it.

    `frozen` names weights that will not change. It keeps copies of them in oneDNN's layout, up to 2 GiB.
    """

    def __init__(self, frozen: Iterable[Tensor] = ()) -> None:
        super().__init__()
        self._frozen = set(map(id, frozen))
        self._packed: dict[tuple[int, torch.dtype], tuple[Tensor, tuple[int, int], Tensor]] = {}
        self._free_bytes = _MOST_PACKED_BYTES
        self._least_rows = 1 if self._frozen else _TYPICAL_ROWS // 4
        self._faster: Mapping[Any, Callable[..., Tensor | None]] = {
            functional.linear: self._linear,
            linear_and_gelu: partial(self._linear, then="gelu"),
            functional.scaled_dot_product_attention: _attention,
            functional.gelu: _gelu,
        }
        self.float32_seconds = 0.0
        """The time spent in large float32 calls, which are what reduced precision speeds up."""

    def __torch_function__(
        self, function: Any, types: Any, arguments: Sequence[Any] = (), options: Any = None
    ) -> Any:
        """Run a call on a faster kernel if one applies, and otherwise on torch. Add up the float32 time."""
        options = options or {}
        if function is functional.multi_head_attention_forward:
            # On strided rows, its projections would copy their weights for each row.
            dense = {id(each): each.contiguous() for each in arguments[:3]}
            arguments = [*(dense[id(each)] for each in arguments[:3]), *arguments[3:]]
        faster = self._faster.get(function)
        if not (faster and arguments and _is_plain(arguments[0]) and _only_infers()):
            return function(*arguments, **options)
        if arguments[0].dtype != torch.float32 and not torch.is_autocast_enabled("cpu"):
            # In a bfloat16 model another kernel rounds differently, which can change a generated word.
            return function(*arguments, **options)
        started = time.perf_counter()
        result = faster(*arguments, **options)
        if result is None:
            result = function(*arguments, **options)
        if result.dtype == torch.float32:
            self.float32_seconds += time.perf_counter() - started
        return result

    def _linear(
        self, rows: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none"
    ) -> Tensor | None:
        """Compute a linear layer with oneDNN, followed by the activation that `then` names.

        Return `None` to leave the call to torch, where it is small or unusual, or where torch is faster.
        """
        dtype = _dtype_for(rows, weight, *(() if bias is None else (bias,)))
        if not dtype or min(rows.ndim, weight.ndim) < 2 or rows.shape[-1] != weight.shape[-1]:
            return None
        if rows.numel() * len(weight) < _LEAST_PRODUCTS or rows.numel() < self._least_rows * rows.shape[-1]:
            return None
        if not _is_faster(_packed_linear, dtype):
            return None
        bias = None if bias is None else bias.to(dtype).contiguous()
        return _product(rows.to(dtype), self._weight(weight, dtype), bias, then)

    def _weight(self, weight: Tensor, dtype: torch.dtype) -> Tensor:
        """Return the weight in `dtype`, as a kept copy in oneDNN's layout where that is possible.

        A copy is made only of a frozen weight, and while there is room. It is used only while the weight is
        unchanged.
        """
        key = (id(weight), dtype)
        size = weight.numel() * dtype.itemsize
        if id(weight) not in self._frozen or weight.is_inference():
            return weight.to(dtype).contiguous()
        state = (weight._version, weight.data_ptr())
        if key not in self._packed and size <= self._free_bytes:
            self._free_bytes -= size
            self._packed[key] = weight, state, _pack(weight.to(dtype))
        if key in self._packed and self._packed[key][1] == state:
            return self._packed[key][2]
        return weight.to(dtype).contiguous()


def _only_infers() -> bool:
    """Return whether torch is neither recording gradients nor compiling."""
    return not torch.is_grad_enabled() and not torch.compiler.is_compiling()


def _is_plain(value: Any) -> bool:
    """Return whether the value is an ordinary dense CPU tensor in float32 or bfloat16."""
    is_dense = type(value) in (Tensor, torch.nn.Parameter) and value.layout == torch.strided
    return is_dense and value.is_cpu and value.dtype in _FLOATS and not value.is_nested


def _dtype_for(*tensors: Tensor) -> torch.dtype | None:
    """Return the dtype in which torch would multiply the tensors, or `None` if these kernels cannot.

    `None` leaves the call, and any error that it raises, to torch.
    """
    dtypes = {tensor.dtype for tensor in tensors}
    if torch.is_autocast_enabled("cpu"):
        dtypes = {torch.get_autocast_dtype("cpu")}
    is_known = len(dtypes) == 1 and dtypes <= set(_FLOATS) and all(map(_is_plain, tensors))
    return dtypes.pop() if is_known else None


def _pack(weight: Tensor) -> Tensor:
    """Return a copy of a linear layer's weight in oneDNN's layout."""
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return packed


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None, then: str = "none") -> Tensor:
    """Return `rows @ weight.T + bias` from oneDNN, followed by the activation that `then` names."""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, then, [], "none")
    return result


_pack_once = lru_cache(1)(_pack)


def _packed_linear(rows: Tensor, weight: Tensor) -> Tensor:
    """Multiply by a weight that is packed only once, so that a timing leaves out the packing."""
    return _product(rows, _pack_once(weight))


def _attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    *further: Any,
    scale: float | None = None,
    **options: Any,
) -> Tensor | None:
    """Compute scaled dot-product attention with a faster kernel, or return `None` to leave it to torch.

    It covers only large calls in which every token sees every other, as in the encoders of frames and sound.
    """
    is_restricted = any(isinstance(each, Tensor) or each for each in (*further, *options.values()))
    if is_restricted or key is None or value is None or not query.shape == key.shape == value.shape:
        return None
    dtype = _dtype_for(query, key, value)
    if not dtype or query.ndim != 4 or query.numel() * query.shape[2] < _LEAST_PRODUCTS:
        return None
    # Batches gain nothing in float32: torch sends them to the same library that its attention uses.
    attend = _attend_in_batches if dtype == torch.bfloat16 else _attend_by_convolution
    if query.shape[2] >= _LONG_SEQUENCE:
        attend = _attend_head_by_head
    is_too_short = attend is _attend_by_convolution and query.shape[2] < _SHORT_SEQUENCE
    if is_too_short or not _is_faster(attend, dtype):
        return None
    return attend(query.to(dtype), key.to(dtype), value.to(dtype), scale)


def _attend_in_batches(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None) -> Tensor:
    """Compute unmasked attention as batched matrix products, a few items at a time."""
    _, heads, length, width = query.shape
    step = max(1, _SCORES_AT_ONCE // (heads * length**2))
    result = torch.empty_like(query)
    for q, k, v, part in zip(*(each.split(step) for each in (query, key, value, result)), strict=True):
        scores = q.contiguous() @ k.contiguous().mT
        scores *= width**-0.5 if scale is None else scale
        part[:] = torch.softmax(scores, -1, out=scores) @ v.contiguous()
    return result


def _attend_by_convolution(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None) -> Tensor:
    """Compute unmasked attention as two grouped convolutions, a few items at a time.

    Each head is a group, whose filters are first its keys and then its values.
    """
    _, heads, length, width = query.shape
    step = max(1, 2 * _SCORES_AT_ONCE // (heads * length**2))
    result = torch.empty_like(query)

    def product(rows: Tensor, weights: Tensor) -> Tensor:
        groups = len(weights) * heads
        channels = rows.view(1, length, 1, -1).permute(0, 3, 1, 2)
        filters = weights.reshape(-1, weights.shape[-1], 1, 1)
        convolved = torch.mkldnn_convolution(channels, filters, None, (0, 0), (1, 1), (1, 1), groups)
        return convolved.permute(0, 2, 3, 1).reshape(length, len(weights), heads, -1)

    for q, k, v, part in zip(*(each.split(step) for each in (query, key, value, result)), strict=True):
        by_token = q.new_empty(length, len(q), heads, width)
        torch.mul(q.permute(2, 0, 1, 3), width**-0.5 if scale is None else scale, out=by_token)
        scores = product(by_token, k)
        part[:] = product(torch.softmax(scores, -1, out=scores), v.mT).permute(1, 2, 0, 3)
    return result


def _attend_head_by_head(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None) -> Tensor:
    """Compute unmasked attention one head at a time, for long sequences.

    The keys and the values take the place of a linear layer's weights.
    """
    length, width = query.shape[2:]
    step = max(1, min(_TYPICAL_ROWS, _SCORES_AT_ONCE // length))
    scaled = query * (width**-0.5 if scale is None else scale)
    result = torch.empty_like(query)
    for item in zip(scaled, key, value, result, strict=True):
        for q, k, v, head in zip(*item, strict=True):
            keys, values = _pack(k), _pack(v.T)
            for rows, part in zip(q.split(step), head.split(step), strict=True):
                scores = _product(rows, keys)
                part[:] = _product(torch.softmax(scores, -1, out=scores), values)
    return result


def _gelu(values: Tensor, approximate: str = "none", **others: Any) -> Tensor | None:
    """Compute the tanh form of GELU on a large tensor, or return `None` to leave the call to torch."""
    is_covered = approximate == "tanh" and not others and values.numel() >= _LEAST_PRODUCTS >> 4
    return _gelu_by_sigmoid(values) if is_covered and _is_faster(_gelu_by_sigmoid, values.dtype) else None


def _gelu_by_sigmoid(values: Tensor) -> Tensor:
    """Compute the tanh form of GELU with a sigmoid, since tanh(x) = 2 sigmoid(2x) - 1.

    It works in pieces that stay in the processor's cache.
    """
    flat = values.reshape(-1)
    constant = values.new_full((_VALUES_AT_ONCE,), _GELU)
    result = torch.empty_like(flat)
    for piece, gate in zip(flat.split(_VALUES_AT_ONCE), result.split(_VALUES_AT_ONCE), strict=True):
        torch.addcmul(constant[: len(piece)], piece, piece, value=0.044715 * _GELU, out=gate)
        gate.mul_(piece).sigmoid_().mul_(piece)
    return result.view(values.shape)


_RACES: Mapping[Callable[..., Tensor], tuple[Callable[..., Tensor], Sequence[tuple[int, ...]]]] = {
    _packed_linear: (functional.linear, [(384, 768), (768, 768)]),
    _attend_in_batches: (functional.scaled_dot_product_attention, [(2, 12, 197, 64)] * 3),
    _attend_by_convolution: (functional.scaled_dot_product_attention, [(4, 12, 197, 64)] * 3),
    _attend_head_by_head: (functional.scaled_dot_product_attention, [(1, 1, 1536, 64)] * 3),
    _gelu_by_sigmoid: (partial(functional.gelu, approximate="tanh"), [(512, 2048)]),
}
"""For each kernel, the torch function that it replaces, and the input shapes on which both are timed."""


@cache
def _race(kernel: Callable[..., Tensor], dtype: torch.dtype) -> tuple[float, float]:
    """Time the kernel against the torch function that it replaces, once in a process.

    Return torch's seconds and the kernel's seconds. The kernel's are infinite if it fails, or if its result
    disagrees with torch's.
    """
    torch_function, shapes = _RACES[kernel]
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator, device="cpu").to(dtype) for shape in shapes]

    def timed(function: Callable[..., Tensor]) -> float:
        started = time.perf_counter()
        function(*inputs)
        return time.perf_counter() - started

    with torch.autocast("cpu", enabled=False):
        try:
            expected, result = torch_function(*inputs).float(), kernel(*inputs).float()
        except (AttributeError, RuntimeError):  # oneDNN's operators are private, and not in every build
            return min(timed(torch_function) for _ in range(_REPEATS)), math.inf
        # Take the best of many short repeats, since workers that decode take the cores now and then.
        repeats = [(timed(torch_function), timed(kernel)) for _ in range(_REPEATS)]
        torch_seconds, kernel_seconds = map(min, zip(*repeats, strict=True))
    agrees = (result - expected).norm() <= 16 * torch.finfo(dtype).eps * expected.norm()
    return torch_seconds, kernel_seconds if agrees else math.inf


def _is_faster(kernel: Callable[..., Tensor], dtype: torch.dtype) -> bool:
    """Return whether oneDNN is enabled, and the kernel is fast enough here to replace torch's function.

    The first call for each kernel and dtype times both.
    """
    torch_seconds, kernel_seconds = _race(kernel, dtype)
    # In bfloat16 torch uses oneDNN too, but lays the weights out each time, so there a tie is a win.
    needed_gain = 1 / _LEAST_GAIN if (kernel, dtype) == (_packed_linear, torch.bfloat16) else _LEAST_GAIN
    return bool(torch.backends.mkldnn.enabled) and needed_gain * kernel_seconds < torch_seconds


def bfloat16_gain() -> float:
    """Return how many times as fast a matrix product is in bfloat16 as in float32, timed on this CPU.

    It is below 1 on a CPU without instructions for bfloat16.
    """
    return min(_race(_packed_linear, torch.float32)) / min(_race(_packed_linear, torch.bfloat16))
