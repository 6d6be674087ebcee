"""Prepare the input of a text tower that reads plain text, with no prompt around it.

A text tower is the part of a model that encodes text. Use this module to write `encode_text` and `cut_text`
with a transformers tokenizer. For a text that goes into a prompt, use `user_text`.
"""

from collections.abc import Iterable
from typing import Any

__all__ = ["cut_to_length", "tokenize"]


def tokenize(tokenizer: Any, texts: Iterable[str], max_tokens: int | None, device: Any) -> dict[str, Any]:
    """Turn texts into a batch of tokens that is padded on the right.

    A control token that a text spells out, such as `</s>`, is read as ordinary text.

    Parameters
    ----------
    tokenizer
        A transformers tokenizer.
    texts
        The texts of one batch.
    max_tokens
        The most tokens of a text, including the special tokens. A longer text is cut. `None` takes the
        tokenizer's own limit, if it has one.
    device
        The device to put the tensors on, as a `torch.device` or a string.

    Returns
    -------
    dict[str, Any]
        The tensors `input_ids` and `attention_mask`, of shape (texts, tokens of the longest text).

    Examples
    --------
    This tokenizer needs no files. It makes a token of each byte, and adds one at the end.

    >>> from transformers import ByT5Tokenizer
    >>> from mveb_sdk.adapter_kit.text_tower import tokenize
    >>> tokenize(ByT5Tokenizer(), ["a dog runs", "cat"], 6, "cpu")["attention_mask"].tolist()
    [[1, 1, 1, 1, 1, 1], [1, 1, 1, 1, 0, 0]]
    """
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


def cut_to_length(tokenizer: Any, text: str, max_tokens: int | None) -> str:
    """Return the part of a text that fits in the model's limit of tokens.

    Use it for an encoder's `cut_text`, by which a run reports the texts that were too long.

    Parameters
    ----------
    tokenizer
        A transformers tokenizer.
    text
        The text to cut.
    max_tokens
        The most tokens of a text, including the special tokens. With `None`, nothing is cut.

    Returns
    -------
    str
        The text itself if it fits. Otherwise it is what the tokenizer decodes from the first tokens.

    Examples
    --------
    >>> from transformers import ByT5Tokenizer
    >>> from mveb_sdk.adapter_kit.text_tower import cut_to_length
    >>> cut_to_length(ByT5Tokenizer(), "a dog runs", 6)
    'a dog'
    """
    room = None if max_tokens is None else max_tokens - tokenizer.num_special_tokens_to_add()
    if room is None or len(text.encode()) < room:
        return text
    ids = tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids
    return text if len(ids) <= room else str(tokenizer.decode(ids[:room]))
