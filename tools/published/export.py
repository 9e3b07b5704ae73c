"""Exports a model that is published only for PyTorch: export.py NAME FILE."""

import sys
from typing import Any

import torch
import transformers

LAYERS, HEADS, WIDTH = 6, 12, 64


class Step(torch.nn.Module):  # type: ignore[misc]
    """One token, with the cache as flat inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")

    def forward(self, token: Any, *past: Any) -> Any:
        result = self.model(token, past_key_values=list(zip(past[::2], past[1::2], strict=True)))
        return result.logits, *(tensor for pair in result.past_key_values for tensor in pair)


def distilgpt2(path: str) -> None:
    parts = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]
    pasts, presents = ([f"{stem}.{part}" for part in parts] for stem in ("past", "present"))
    torch.onnx.export(
        Step().eval(),
        (torch.tensor([[1]]), *(torch.zeros(1, HEADS, 3, WIDTH) for _ in parts)),
        path,
        input_names=["token", *pasts],
        output_names=["logits", *presents],
        dynamic_axes={name: {2: "length"} for name in pasts},
        dynamo=False,
    )


def whisper_encoder(path: str) -> None:
    encoder = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder.eval()
    torch.onnx.export(encoder, (torch.zeros(1, 80, 3000),), path, input_names=["mel"], dynamo=False)


if __name__ == "__main__":
    {"distilgpt2": distilgpt2, "whisper-encoder": whisper_encoder}[sys.argv[1]](sys.argv[2])
