"""Fits a model's two networks to a user's examples, in a way that survives an interruption."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from torch import nn

from hedgemap.engine.job import Job
from hedgemap.mapping.segmentation import Model, checked_model
from hedgemap.model.card import read_familiar
from hedgemap.model.checkpoint import load_checkpoint, load_line_network, save_checkpoint
from hedgemap.model.examples import Example, Pool
from hedgemap.model.familiarity import familiar_directions
from hedgemap.model.line_chips import LineExample, LinePool
from hedgemap.model.masking import MaskedBatches, Restorer
from hedgemap.model.network import pretrained_segmenter
from hedgemap.model.training import CoverBatches, LineBatches, Schedule, Trainer
from hedgemap.options import Training

_SAVE_EVERY_S, _NEW_DIRECTIONS = 30, 64
_FINE_TUNING_STEPS, _NEW_NETWORK_STEPS = 500, 4000


class Fitting:
    """Each fit leaves the whole model in the job's output. Half its chips rehearse what the old model knew."""

    def __init__(self, job: Job, training: Training, base: Model) -> None:
        self.job, self.training, self.base = job, training, base
        self.lines, self.credits = load_line_network(base.path), [*base.credits, *training.credit]
        if training.encoder:
            self.cover, self.familiar = pretrained_segmenter(training.encoder, training.depth, training.seed), []
            self.credits.insert(0, f"{training.encoder}, through timm")
        else:
            self.cover, self.familiar = load_checkpoint(base.path), [read_familiar(base.path)]

    def fit_cover(self, taught: Sequence[Example], rehearsed: Sequence[Example]) -> Model:
        training, schedule = self.training, self._fine_tuning(4)
        if training.encoder:
            schedule = Schedule(training.steps or _NEW_NETWORK_STEPS, seed=training.seed)
        mixture = [(0.5, Pool(taught)), (0.5, Pool(rehearsed))]
        if training.pretrain_steps:
            masked = MaskedBatches(mixture, replace(schedule, steps=training.pretrain_steps, learning_rate=1e-3))
            self._fit("Pre-training", Restorer(self.cover), masked, rehearsed)
        self._fit("Training", self.cover, CoverBatches(mixture, schedule), rehearsed)
        self.familiar.insert(0, familiar_directions(self.cover, mixture, _NEW_DIRECTIONS))
        return self._save()

    def fit_lines(self, taught: Sequence[LineExample], rehearsed: Sequence[LineExample]) -> Model:
        mixture = [(0.5, LinePool(taught)), (0.5, LinePool(rehearsed))]
        self._fit("Training lines", self.lines, LineBatches(mixture, self._fine_tuning(2)), rehearsed)
        return self._save()

    def undo_lines(self) -> None:
        self.lines = load_line_network(self.base.path)
        self._save()

    def _fine_tuning(self, windows_per_step: int) -> Schedule:
        steps, seed = self.training.steps or _FINE_TUNING_STEPS, self.training.seed
        return Schedule(steps, 6e-4, 0.3, settle_after=0, windows_per_step=windows_per_step, seed=seed)

    def _fit(self, stage: str, network: nn.Module, batches: CoverBatches | LineBatches, examples: Sequence) -> None:
        digest = hashlib.sha256(f"{stage} {batches.schedule} {self.training} {self.base.digest}".encode())
        for example in examples:
            for values in vars(example).values():
                digest.update(values.tobytes() if isinstance(values, np.ndarray) else b"")
        trainer, engine = Trainer(network, batches, self.base.device), self.job.engine
        state = engine.folder / f"{digest.hexdigest()[:24]}.state"
        if state.exists():
            trainer.resume(state)
        saved = time.monotonic()
        engine.report(stage, trainer.step, batches.schedule.steps)
        for _ in trainer.run():
            if time.monotonic() - saved > _SAVE_EVERY_S or trainer.step == batches.schedule.steps:
                trainer.save(state)
                saved = time.monotonic()
            engine.report(stage, trainer.step, batches.schedule.steps)

    def _save(self) -> Model:
        path = self.job.staged(self.job.output)
        save_checkpoint(self.cover, self.lines, path, self.credits, np.vstack(self.familiar))
        return checked_model(path, self.base.device)
