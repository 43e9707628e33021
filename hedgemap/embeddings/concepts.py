"""From words to a direction among the embeddings, by way of the concepts that map labels taught."""

import json
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors import safe_open
from scipy.special import softmax

from hedgemap.embeddings.sentences import SentenceEncoder
from hedgemap.errors import InputError
from hedgemap.model.card import BUNDLED_MODEL
from hedgemap.model.directions import unit_vectors

DIRECTIONS = Path(__file__).with_name("concept_directions.json")
"""For each concept, the direction in which the bundled model's patches of it lie from all others."""
_LEAST_COSINE = 0.6
"""Words that are less like every taught phrase than this are refused."""
_TEMPERATURE = 0.03
_LEAST_WEIGHT = 0.1
_SUGGESTIONS = 3
_KIN_COSINE = 0.999


def read_vocabulary() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("concepts.toml").read_text(encoding="utf-8"))


def knows_concepts(model: Path) -> bool:
    """Whether it is the bundled model or was made from it, which leaves the embedding head pointing the same way."""
    heads = []
    for path in (model, BUNDLED_MODEL):
        with safe_open(path, "numpy") as tensors:
            heads.append(unit_vectors(tensors.get_tensor("embedding_head.weight").ravel().astype(float)))
    return heads[0].shape == heads[1].shape and bool(heads[0] @ heads[1] > _KIN_COSINE)


class Interpreter:
    def __init__(self, encoder: SentenceEncoder) -> None:
        self.encoder = encoder
        vocabulary = read_vocabulary()
        taught = [(name, phrase) for name, concept in vocabulary["concepts"].items() for phrase in concept["phrases"]]
        untaught = [(None, phrase) for phrase in vocabulary["untaught"]]
        self.phrases = pd.DataFrame(taught + untaught, columns=["concept", "phrase"])
        self.vectors = np.array([encoder(phrase) for phrase in self.phrases.phrase])

    def concepts(self, text: str) -> dict[str, float]:
        """The concepts that the words mean, with weights, the greatest first."""
        ranked = self.phrases.assign(cosine=self.vectors @ self.encoder(text)).sort_values("cosine", ascending=False)
        nearest = ranked.dropna().drop_duplicates("concept")
        if ranked.index[0] != nearest.index[0] or nearest.cosine.iloc[0] < _LEAST_COSINE:
            known = ", ".join(f'"{phrase}"' for phrase in nearest.phrase[:_SUGGESTIONS])
            raise InputError(
                f'"{text}" is far from anything that the search was taught. The nearest that it knows are {known}. '
                "Use one of those, or give examples."
            )
        weights = zip(nearest.concept, softmax(nearest.cosine.to_numpy() / _TEMPERATURE).tolist(), strict=True)
        return {name: round(weight, 2) for name, weight in weights if weight >= _LEAST_WEIGHT}


def direction_of(concepts: dict[str, float]) -> np.ndarray:
    directions = json.loads(DIRECTIONS.read_text(encoding="utf-8"))
    return unit_vectors(np.array(list(concepts.values())) @ [directions[name] for name in concepts])
