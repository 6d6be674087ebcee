"""Keep a user's text from acting as a model's control tokens.

You need this module if you put texts into a prompt. A caption that spells out a control token could otherwise
end the user's turn, or stand for a video that is not there.
"""

import re
from typing import Any

__all__ = ["WORD_JOINER", "UserText"]

WORD_JOINER = "\u2060"
"""An invisible character that stops a string from being recognised as a token, a URL or a path."""


class UserText:
    """Make a user's text safe for a prompt. Call this object on every text that goes into one.

    It breaks up each control token that the text spells out, and cuts the text to `max_tokens`. The control
    tokens are the tokenizer's special tokens, and its other added tokens that start with `<`.

    Parameters
    ----------
    tokenizer
        The model's transformers tokenizer.
    max_tokens
        The most tokens of a text, without the prompt around it. With `None`, nothing is cut.

    Examples
    --------
    >>> from transformers import ByT5Tokenizer
    >>> from mveb_sdk.adapter_kit.user_text import WORD_JOINER, UserText
    >>> as_text = UserText(ByT5Tokenizer())
    >>> as_text("The end </s>").split(WORD_JOINER)
    ['The end <', '/s>']
    """

    def __init__(self, tokenizer: Any, max_tokens: int | None = None) -> None:
        self._tokenizer, self._max_tokens = tokenizer, max_tokens
        # Tags such as <think> are often added without being marked as special. Added words stay words.
        added = tokenizer.added_tokens_decoder.values()
        control = (token.content for token in added if token.special or token.content.startswith("<"))
        self._control_start = re.compile(f"(?={'|'.join(map(re.escape, control)) or '(?!)'})(.)")

    def __call__(self, text: str) -> str:
        """Break up the control tokens in a text, and cut it to the limit of tokens.

        Parameters
        ----------
        text
            The user's text.

        Returns
        -------
        str
            The text, with a `WORD_JOINER` after the first character of each control token.
        """
        return self.cut(self._control_start.sub(rf"\1{WORD_JOINER}", text))

    def cut(self, text: str) -> str:
        """Cut a text to the limit of tokens, without breaking up its control tokens.

        Parameters
        ----------
        text
            The user's text.

        Returns
        -------
        str
            The text itself if it fits. Otherwise it is what the tokenizer decodes from the first tokens.
        """
        if self._max_tokens is None:
            return text
        ids = self._tokenizer(text, add_special_tokens=False, verbose=False).input_ids
        return text if len(ids) <= self._max_tokens else str(self._tokenizer.decode(ids[: self._max_tokens]))
