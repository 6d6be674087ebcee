"""Helpers for writing an adapter, which the official adapters use too.

All of them are optional. Import each name from its module, as in `from mveb_sdk.adapter_kit.checkpoint import
Checkpoint`.

| To do this | Use these modules |
|---|---|
| Load a transformers model, fine-tuned or not | `checkpoint`, or its single steps in `weights` and `lora` |
| Read a file of weights for another kind of model | `layouts`, `saved_weights` |
| Resize and normalise frames | `frames` |
| Run an image model on video | `frame_pooling` |
| Tokenize plain text | `text_tower` |
| Embed with a multimodal language model | `chat`, `layers`, `media_tokens`, `user_text` |
| Get the same vectors faster | `kernels`, `cpu_operators`, `faster_layers`, `towers` |

The helpers take transformers' classes as arguments, so importing them does not import transformers.
"""
