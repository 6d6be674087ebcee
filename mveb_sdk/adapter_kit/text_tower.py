"""The input of a text tower that reads plain text, with no prompt around it."""

from collections.abc import Iterable
from typing import Any


def tokenize(tokenizer: Any, texts: Iterable[str], max_tokens: int | None, device: Any) -> dict[str, Any]:
    """Ids and mask on the device, cut to length. A control token that a text spells out stays text."""
    tokens = tokenizer(
        list(texts),
        split_special_tokens=True,
        padding=True,
        padding_side="right",
        truncation=True,
        max_length=max_tokens,
        return_attention_mask=True,
        return_tensors="pt",
    )
    return {name: tokens[name].to(device) for name in ("input_ids", "attention_mask")}
