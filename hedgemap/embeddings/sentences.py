"""A small sentence encoder, which puts phrases of like meaning close together."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from hedgemap.errors import HedgemapError, InputError, parameter
from hedgemap.model.directions import unit_vectors
from hedgemap.paths import PathLike

REPOSITORY, FILES = "Xenova/all-MiniLM-L6-v2", ("tokenizer.json", "onnx/model_quantized.onnx")


class SentenceEncoder:
    """From a folder that holds `FILES` or, with none, from the Hugging Face hub."""

    def __init__(self, folder: PathLike | None = None) -> None:
        if not (find_spec("tokenizers") and find_spec("huggingface_hub")):
            raise HedgemapError(
                f'{parameter("text")} needs more packages. Add them in hedgemap\'s folder with: pip install ".[text]"'
            )
        from tokenizers import Tokenizer

        from hedgemap.model.cpu_runner import Compiled

        tokens, weights = (Path(folder, name).expanduser() if folder else _downloaded(name) for name in FILES)
        try:
            self.tokenizer = Tokenizer.from_file(tokens).compile()
            self.network = Compiled(weights)
        except Exception:  # Neither library has a class for its errors.
            raise InputError(
                f"{tokens.parent} does not hold a sentence encoder. "
                f"Give {parameter('text_encoder')} a folder with {' and '.join(FILES)} of {REPOSITORY}."
            ) from None

    def __call__(self, phrase: str) -> np.ndarray:
        """A unit vector. Phrases go one at a time, since a quantised network's answer depends on its batch."""
        tokens = self.tokenizer.encode(phrase, padding=None)
        inputs = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        states = self.network({name: np.array([values], np.int64) for name, values in inputs.items()})[0]
        return unit_vectors(states[0].mean(axis=0))


def _downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, name))
    except OSError as error:
        raise InputError(
            f"The sentence encoder {REPOSITORY} could not be downloaded ({type(error).__name__}). Check the network, "
            f"or give {parameter('text_encoder')} a folder with its {' and '.join(FILES)}."
        ) from None
