"""Use a multimodal language model as an encoder: each item becomes a prompt, read at its last token.

For most such models, subclass `LastTokenEncoder` and write its `prompt`. Use the functions here if you must
call the model or pool its states in another way.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import PIL.Image
import torch

from mveb_sdk.adapter_kit.layers import LAST, pooling_each_layer, poolings
from mveb_sdk.adapter_kit.media_tokens import (
    PatchGrid,
    channels_first,
    spectrogram_device,
    spectrogram_samples,
)
from mveb_sdk.adapter_kit.prefix import Pooled, PrefixSharing
from mveb_sdk.adapter_kit.user_text import UserText
from mveb_sdk.encoders import Context, Modality, ModelSpec, Parts, Preprocessor
from mveb_sdk.encoders.dispatch import run_memory
from mveb_sdk.errors import ModelError

__all__ = [
    "OUTPUT_LAYER",
    "LastTokenEncoder",
    "model_inputs",
    "require_media_tokens",
    "skip_logits",
    "user_turn",
]

OUTPUT_LAYER = ("lm_head.",)
"""The key prefix of a language model's output layer, to pass as `unused=` when loading.

An encoder that reads hidden states does not need that layer, and many checkpoints lack it.
"""
_VALUES_IN_A_BATCH = 40 << 20
"""The most pixel values of frames in one batch. They make about 9,000 tokens in common models."""


def skip_logits(model: Any) -> None:
    """Remove a language model's output layer, so that its `logits` are its final hidden states.

    Real logits take gigabytes for one video.

    Parameters
    ----------
    model
        A transformers model, which is changed in place. One without an output layer stays as it is.
    """
    if model.get_output_embeddings() is not None:
        model.set_output_embeddings(torch.nn.Identity())


def user_turn(item: Parts, order: Iterable[Modality], text: str) -> Mapping[str, Any]:
    """Build a user's chat message, with a placeholder for each of the item's media and then a text.

    Parameters
    ----------
    item
        The item. Only the modalities that it has are read, and not its text.
    order
        The media in the order that the model expects, such as `("video", "audio")`. Those that the item lacks
        are skipped. Do not list `text`.
    text
        The text that ends the message. Put any text of the user through `user_text.UserText` first.

    Returns
    -------
    Mapping[str, Any]
        One message for the processor's `apply_chat_template`.

    Examples
    --------
    >>> import numpy as np
    >>> from mveb_sdk import Image, Parts
    >>> from mveb_sdk.adapter_kit.chat import user_turn
    >>> item = Parts(image=Image(np.zeros((32, 32, 3), np.uint8)))
    >>> user_turn(item, ("video", "image"), "Describe it.")
    {'role': 'user', 'content': [{'type': 'image', 'image': ''}, {'type': 'text', 'text': 'Describe it.'}]}
    """
    media = [{"type": name, name: ""} for name in order if name in item.modalities]
    return {"role": "user", "content": [*media, {"type": "text", "text": text}]}


def model_inputs(
    model: Any, processor: Any, spec: ModelSpec, prompts: Sequence[str], items: Sequence[Parts], **video: Any
) -> Any:
    """Run a chat processor on prompts and their items, and return the batch for the model.

    By default the processor neither resizes nor samples the frames, so the items must have gone through a
    `media_tokens.PatchGrid`.

    Parameters
    ----------
    model
        The model, whose `device` and `dtype` are read.
    processor
        The model's transformers processor, which includes the tokenizer.
    spec
        The model's spec, which gives the longest sound and the name for messages.
    prompts
        One prompt for each item, with the chat template already applied.
    items
        The items, which all have the same modalities.
    **video
        Further `videos_kwargs` for the processor. Pass `do_resize=True` to let it resize the frames.

    Returns
    -------
    Any
        The processor's output on the model's device, with floats in the model's dtype. The prompts are padded
        on the left. Pass it as `model(**inputs)`.

    Raises
    ------
    ModelError
        If a prompt has no token for one of its media.
    """
    arguments: dict[str, Any] = {}
    images = [item.image for item in items if item.image]
    if images:
        arguments["images"] = [[PIL.Image.fromarray(image.pixels)] for image in images]
    clips = [item.video for item in items if item.video]
    if clips:
        arguments["videos"] = [channels_first(clip.frames, model.device) for clip in clips]
        arguments["videos_kwargs"] = {"do_resize": False, "do_sample_frames": False, **video}
    sounds = [item.audio for item in items if item.audio]
    if sounds:
        arguments["audio"] = [sound.samples for sound in sounds]
        length = spectrogram_samples(sounds, spec.sampling)
        arguments["audio_kwargs"] = {
            "sampling_rate": sounds[0].sample_rate,
            "max_length": length,
            "device": spectrogram_device(model.device),
        }
    layout = {"padding": True, "padding_side": "left"}
    start_token = processor.tokenizer.bos_token
    if start_token and prompts[0].startswith(start_token):
        layout["add_special_tokens"] = False  # the template has written them
    inputs = processor(text=list(prompts), text_kwargs=layout, return_tensors="pt", **arguments)
    require_media_tokens(spec, processor, inputs["input_ids"], items[0].modalities)
    return inputs.to(model.device, dtype=model.dtype)


def require_media_tokens(
    spec: ModelSpec, processor: Any, input_ids: torch.Tensor, modalities: Iterable[Modality]
) -> None:
    """Raise an error unless every prompt has a token for each of the modalities.

    A chat template skips the kinds of content that it does not know, and the model would not notice.
    `model_inputs` makes this check itself.

    Parameters
    ----------
    spec
        The model's spec, whose name is used in the message.
    processor
        The model's transformers processor. It names the tokens as `video_token`, `image_token` and
        `audio_token`. A modality for which it names no token is not checked.
    input_ids
        The tokens of the prompts, of shape (prompts, tokens).
    modalities
        The modalities that each prompt must hold. An image's token also counts for a video, since some
        processors write each frame as an image.

    Raises
    ------
    ModelError
        If a prompt lacks such a token.
    """
    for name in modalities:
        token = getattr(processor, f"{name}_token", None)
        if token and not _stands_for(name, processor, input_ids).any(dim=1).all():
            raise ModelError(f"The chat template of {spec.name} leaves out the {name}: it has no {token}.")


def _stands_for(modality: Modality, processor: Any, input_ids: torch.Tensor) -> torch.Tensor:
    """Return a mask of the positions in `input_ids` whose token stands for this modality."""
    # Some processors write each frame of a video as an image.
    names = ("video", "image") if modality == "video" else (modality,)
    tokens = filter(None, (getattr(processor, f"{name}_token", None) for name in names))
    token_ids = [each for each in processor.tokenizer.convert_tokens_to_ids(list(tokens)) if each is not None]
    return torch.isin(input_ids, input_ids.new_tensor(token_ids))


class LastTokenEncoder(ABC):
    """A base class for encoders whose vector is the normalised final state of each prompt's last token.

    A subclass writes `prompt`. The class gives you `encode_joint`, `cut_text` and a `preprocessor`. Within a
    run, it reuses the model's work on a clip for further prompts on that clip, where it can. With a spec from
    `layers.with_layers`, it also gives each layer's last token and mean.

    Parameters
    ----------
    spec
        The model's spec, which is kept as `self.spec`. It needs `fusion="joint"`.
    model
        The loaded transformers model, which is kept as `self.model`. Its output layer is removed.
    processor
        The model's transformers processor, which includes the tokenizer. It is kept as `self.processor`.
    frame_pixels
        The fewest and the most pixels of a frame, for the default preprocessor. `None` takes them from the
        processor's `video_processor`.
    max_text_tokens
        The most tokens of an item's text. `None` takes the spec's `max_tokens`, and cuts nothing if that is
        `None` too.
    preprocessor
        The encoder's preprocessor. `None` makes a `media_tokens.PatchGrid` like the processor's
        `video_processor`.

    Attributes
    ----------
    as_text
        A `user_text.UserText`, which makes an item's text safe for the prompt and cuts it.
    takes_clips_in_turn
        It is true, so that a run gives the inputs that share a clip one after another.

    Examples
    --------
    This is a whole adapter. Its class is also its loader, since it takes a spec and the options.

    >>> from transformers import AutoModelForImageTextToText, AutoProcessor
    >>> from mveb_sdk.adapter_kit.chat import OUTPUT_LAYER, LastTokenEncoder, user_turn
    >>> from mveb_sdk.adapter_kit.checkpoint import Checkpoint
    >>> class OneWord(LastTokenEncoder):
    ...     def __init__(self, spec, options):
    ...         checkpoint = Checkpoint(spec, options)
    ...         model = checkpoint.model(AutoModelForImageTextToText, unused=OUTPUT_LAYER)
    ...         super().__init__(spec, model, checkpoint.chat_processor(AutoProcessor))
    ...
    ...     def prompt(self, item, context):
    ...         text = self.as_text(item.text or "") + " Sum this up in one word:"
    ...         chat = [user_turn(item, ("video", "image"), text)]
    ...         return self.processor.apply_chat_template(chat, add_generation_prompt=True)
    """

    takes_clips_in_turn = True

    def __init__(
        self,
        spec: ModelSpec,
        model: Any,
        processor: Any,
        *,
        frame_pixels: tuple[int, int] | None = None,
        max_text_tokens: int | None = None,
        preprocessor: Preprocessor | None = None,
    ) -> None:
        self.spec, self.model, self.processor = spec, model, processor
        self.preprocessor = preprocessor or PatchGrid.like(processor.video_processor, frame_pixels)
        self.as_text = UserText(processor.tokenizer, max_text_tokens or spec.max_tokens)
        skip_logits(model)

    @abstractmethod
    def prompt(self, item: Parts, context: Context) -> str:
        """Return the prompt for one item. A subclass must write this method.

        Parameters
        ----------
        item
            The item. Put its text through `self.as_text`.
        context
            The context of the call, which holds the task's instruction and the item's role.

        Returns
        -------
        str
            The whole prompt, with the chat template applied and a placeholder for each of the item's media.
            The vector is read at its last token.
        """

    def cut_text(self, text: str) -> str:
        """Return the part of a text that the model reads.

        Parameters
        ----------
        text
            An item's text.

        Returns
        -------
        str
            The text, cut to `max_text_tokens`.
        """
        return self.as_text.cut(text)

    def video_settings(self, item: Parts) -> Mapping[str, Any]:
        """Return further `videos_kwargs` for the processor. Override it if your model needs any.

        Only items with equal settings go through the model together.

        Parameters
        ----------
        item
            The item, which may have no video.

        Returns
        -------
        Mapping[str, Any]
            The settings, such as `{"video_metadata": [video_metadata(item.video)]}`. By default there are
            none.
        """
        return {}

    def encode_joint(self, items: Sequence[Parts], context: Context) -> Any:
        """Encode each item as one vector of unit length.

        Parameters
        ----------
        items
            The items, which all have the same modalities and have gone through `self.preprocessor`.
        context
            The context of the call, which is passed to `prompt`.

        Returns
        -------
        Any
            A float32 tensor of shape (items, dimensions). If the spec declares `outputs`, it is a dict of
            such tensors by the output's name.
        """
        pooled = [self._pooled(batch, context) for batch in self._batches(items)]
        vectors = {
            name: torch.nn.functional.normalize(torch.cat([part[name] for part in pooled]), dim=-1)
            for name in pooled[0]
        }
        return vectors if self.spec.outputs else vectors[LAST]

    def _batches(self, items: Sequence[Parts]) -> list[list[Parts]]:
        """Split the items, in order, into batches that share their video settings and fit the pixel limit.

        A large video fills the device alone, and then needs no square padding mask.
        """
        batches = [[items[0]]]
        for item in items[1:]:
            joined = [*batches[-1], item]
            largest = max(each.video.frames.size if each.video else 0 for each in joined)
            is_alike = self.video_settings(item) == self.video_settings(joined[0])
            if is_alike and len(joined) * largest <= _VALUES_IN_A_BATCH:
                batches[-1] = joined
            else:
                batches.append([item])
        return batches

    def _pooled(self, items: Sequence[Parts], context: Context) -> dict[str, torch.Tensor]:
        """Run the model on one batch, and return its pooled states by output name, not yet normalised."""
        prompts = [self.prompt(item, context) for item in items]
        settings = self.video_settings(items[0])
        inputs = model_inputs(self.model, self.processor, self.spec, prompts, items, **settings)
        if len(items) == 1 and (pool_with_prefix := self._prefix_sharing(items[0], inputs["input_ids"][0])):
            return pool_with_prefix(dict(inputs))
        mask = inputs.get("attention_mask") if self.spec.outputs else None
        with pooling_each_layer(self.model, mask, bool(self.spec.outputs)) as layers:
            states = self.model(**inputs, use_cache=False).logits
        return poolings(states, mask) | layers

    def _prefix_sharing(self, item: Parts, ids: torch.Tensor) -> Callable[[dict[str, Any]], Pooled] | None:
        """Return a function that pools this prompt and reuses the model's work on its clip, or `None`.

        That is possible only within a run, and for an item with a clip, no image, and no sound before the
        clip's end. The shared state is kept in the run's memory.
        """
        memory = run_memory.get()
        if memory is None or not item.video or item.image:
            return None
        clip_positions, sound_positions = self._positions(ids, "video"), self._positions(ids, "audio")
        if not clip_positions or (item.audio and min(sound_positions, default=0) < clip_positions[-1]):
            return None
        if id(self) not in memory:
            memory[id(self)] = PrefixSharing(self.model, bool(self.spec.outputs))
        return partial(memory[id(self)].pooled, length=clip_positions[-1] + 1)

    def _positions(self, ids: torch.Tensor, modality: Modality) -> list[int]:
        """Return the positions in one prompt's `ids` of the tokens that stand for this modality."""
        return _stands_for(modality, self.processor, ids).nonzero().flatten().tolist()
