"""A learner within a model's file: its arrays are tensors, and the rest is in the model's card."""

from dataclasses import fields, is_dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from hedgemap.errors import InputError
from hedgemap.model.card import LEARNER_KEY, read_card, save_with_more
from hedgemap.model.learners.adapter import Correction
from hedgemap.model.learners.decision_trees import Trees
from hedgemap.model.learners.ensemble import Ensemble
from hedgemap.model.learners.guard import Guard, Trial
from hedgemap.model.learners.kriging import Sites
from hedgemap.model.learners.learner import Learner
from hedgemap.model.learners.mistakes import Mistakes

_KINDS = {kind.__name__: kind for kind in (Learner, Ensemble, Mistakes, Trees, Correction, Guard, Sites, Trial)}
"""With their fields' names, these are the stored format."""
_STORED_AS = {"Ensemble": "Committee", "ensembles": "committees"}
"""The kinds and fields that have another name in the file."""
_READ_AS = {stored: name for name, stored in _STORED_AS.items()}


def save_learner(learner: Learner, network: Path, path: Path, facts: dict[str, Any]) -> None:
    """Copy a checkpoint, adding the learner."""
    tensors: dict[str, np.ndarray] = {}

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            tensors[name := f"{LEARNER_KEY}.{len(tensors)}"] = value.copy(order="C")
            return {"tensor": name}
        if isinstance(value, dict):
            return {"items": [[key, described(inner)] for key, inner in value.items()]}
        if is_dataclass(value):
            own = {_STORED_AS.get(one.name, one.name): described(getattr(value, one.name)) for one in fields(value)}
            kind = type(value).__name__
            return {"kind": _STORED_AS.get(kind, kind), "fields": own}
        return value

    save_with_more(network, path, facts | {LEARNER_KEY: described(learner)}, tensors)


@lru_cache(maxsize=1)
def load_learner(path: Path, digest: str) -> Learner:
    """Loaded once in each worker. The digest tells a file from a later one of the same name."""
    tensors = load_file(path)

    def built(part: Any) -> Any:
        match part:
            case {"tensor": name}:
                return tensors[name]
            case {"items": items}:
                return {key: built(inner) for key, inner in items}
            case {"kind": kind, "fields": own}:
                values = {_READ_AS.get(name, name): built(inner) for name, inner in own.items()}
                return _KINDS[_READ_AS.get(kind, kind)](**values)
        return part

    try:
        return built(read_card(path)[LEARNER_KEY])
    except KeyError, IndexError, TypeError, ValueError:
        raise InputError(f"The classifiers in {path} are damaged. Make it again with learn.") from None
