"""The one training loop."""

import io
import logging
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from foveanet_ros.errors import FoveaNetError
from foveanet_ros.storage.model_files import model_files
from foveanet_ros.training.curves import Curves
from foveanet_ros.training.optimisers import make_optimisers, schedule
from foveanet_ros.training.stage import Figures, TrainingStage
from foveanet_ros.training.workers import seeded

logger = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 120
REPORTS = 100  # Points on a stage's loss curve.
UNTIMED_STEPS = 3  # These compile and tune kernels.
MAX_GRADIENT = 2.0
DIVERGED = 50  # Times the first losses.
_REMEMBERED = "step", "seconds", "losses", "before"


class Loop:
    """Trains one stage. Each step's randomness depends only on the seed, the worker and the step's number."""

    def __init__(self, stage: TrainingStage, checkpoint: Path, curves: Path) -> None:
        self.stage, self.plan, self.worker = stage, stage.plan, stage.worker
        self.checkpoint, self.name = checkpoint, curves.name
        self.curves = Curves(curves)
        rates = list(stage.rates())
        stage.network.eval().requires_grad_(False)
        stage.learner.requires_grad_(False)
        self.parameters = [parameter.requires_grad_() for parameter, _ in rates]
        self.optimisers = make_optimisers(self.plan, rates)
        self.loss: Any = stage.loss
        if self.plan.compile and self.worker.device.type == "cuda":
            self.loss = torch.compile(stage.loss, mode="reduce-overhead", dynamic=False)
        self.start = {key: value.clone() for key, value in stage.learner.state_dict().items() if self.plan.keep}
        self.step, self.seconds = 0, 0.0
        self.losses: list[float] = []
        self.before: Figures = {}
        if checkpoint.exists():
            self._resume()

    def run(self) -> None:
        self.stage.learner.train()
        torch.backends.cudnn.benchmark = True
        curves = self.curves if self.worker.leads else None
        if curves:
            curves.forget_from(self.step + 1)
        layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
        bar = tqdm(desc=self.name, total=1, bar_format=layout, leave=False, disable=None if curves else True)
        recent: list[Tensor] = []
        untimed, saved, clock = self.step + UNTIMED_STEPS, self.seconds, time.monotonic()
        progress = self._progress()
        try:
            while progress < 1:
                recent.append(self._take_step(progress))
                last, clock = clock, time.monotonic()
                self.seconds += (clock - last) * (self.step > untimed)
                before, progress = progress, self._progress()
                if int(progress * REPORTS) > int(before * REPORTS):
                    self._record(torch.stack(recent).mean().item())
                    recent.clear()
                    bar.n = progress
                    bar.set_postfix_str(f"step {self.step}, loss {self.losses[-1]:.3f}")
                    if curves:
                        rate = self.plan.rate * schedule(self.plan, before)
                        curves.add(self.step, {"loss": self.losses[-1], "rate": rate})
                    if bar.disable and curves and int(progress * 10) > int(before * 10):
                        logger.info("%s: %.0f%%, %s", self.name, 100 * progress, bar.postfix)
                if self.seconds - saved > CHECKPOINT_SECONDS and all(loss.isfinite() for loss in recent[-1:]):
                    saved = self.seconds
                    self.save()
        finally:
            bar.close()
            torch.backends.cudnn.benchmark = False
            self.stage.learner.eval().zero_grad()
        self.worker.average_statistics(self.stage.learner)

    def blend_with_start(self) -> None:
        """The average of a fine-tuned network and its start often beats both (Wortsman et al., 2022)."""
        trained = self.stage.learner.state_dict()
        blended = {
            key: trained[key].lerp(value, self.plan.keep)
            for key, value in self.start.items()
            if value.is_floating_point()
        }
        self.stage.learner.load_state_dict(trained | blended)

    def validate(self) -> Figures:
        self.stage.learner.eval()
        with torch.no_grad():
            figures = self.stage.validate()
        self.curves.add(self.step, figures)
        return figures

    def save(self) -> None:
        if self.worker.leads:
            state = {name: getattr(self, name) for name in _REMEMBERED}
            state["weights"] = self.stage.learner.state_dict()
            state["optimisers"] = [optimiser.state_dict() for optimiser in self.optimisers]
            torch.save(state, content := io.BytesIO())  # Writing by itself, it would not say that a disk is full.
            with (
                model_files(self.checkpoint.parent).writing() as draft,
                (draft / self.checkpoint.name).open("wb") as file,
            ):
                file.write(content.getbuffer())
                file.flush()
                os.fsync(file.fileno())  # Or a power cut could leave an empty file in the last checkpoint's place.

    def _resume(self) -> None:
        try:
            state = torch.load(self.checkpoint, self.worker.device, weights_only=True)
            vars(self).update({name: state[name] for name in _REMEMBERED})
            self.stage.learner.load_state_dict(state["weights"])
            for optimiser, stored in zip(self.optimisers, state["optimisers"], strict=True):
                optimiser.load_state_dict(stored)
        except (torch.cuda.OutOfMemoryError, MemoryError, PermissionError):
            raise
        except Exception as error:  # Unpickling damaged bytes can raise anything.
            raise FoveaNetError(
                f"{self.checkpoint} is damaged. Delete it to begin stage {self.name} again; finished stages are kept."
            ) from error

    def _progress(self) -> float:
        frames = sum(map(len, self.stage.train.values()))
        epochs = self.step * self.plan.batch * self.worker.count / frames
        limits = (self.step, self.plan.steps), (epochs, self.plan.epochs), (self.seconds, self.plan.seconds)
        return self.worker.agree(min(1, max(done / limit for done, limit in limits if limit)))

    def _take_step(self, progress: float) -> Tensor:
        rng = seeded(self.stage.recipe.seed, self.worker.rank, self.step)
        self.stage.learner.zero_grad()
        loss = self.loss(*self.stage.draw(rng, progress))
        reported = loss.detach().clone()  # A compiled graph reuses its memory.
        loss.backward()
        self.worker.average([parameter.grad for parameter in self.parameters if parameter.grad is not None])
        nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * schedule(self.plan, progress)
            optimiser.step()
        self.step += 1
        return reported

    def _record(self, loss: float) -> None:
        if not np.isfinite(loss) or (len(self.losses) >= 5 and loss > DIVERGED * max(self.losses[:5])):
            raise FoveaNetError(f"The loss became {loss:.3g} by step {self.step}. Lower `rate`, or turn `compile` off.")
        self.losses.append(loss)
