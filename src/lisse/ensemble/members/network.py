"""The network member: trained on the labels, by distillation from the other members, and with Fast VAT."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from lisse.arrays import Array
from lisse.core.heads import Categorical, Gaussian, Head
from lisse.core.terms import class_balance, entropy
from lisse.ensemble.members.base import Member, Teacher
from lisse.ensemble.predictors import MLP
from lisse.ensemble.tasks import get_output_count, unflatten
from lisse.losses import FastVATLoss
from lisse.training.batches import RowGroups, draw_rows
from lisse.training.loop import seeded, train
from lisse.training.networks import BatchedMLPEnsemble
from lisse.training.optimizer import Adam
from lisse.training.schedules import linear_decay
from lisse.training.tangents import TangentVATLoss

_MIN_FOLD_STEPS, _MAX_FOLD_STEPS, _MIN_REFIT_STEPS, _MAX_REFIT_STEPS = 170, 1_000, 500, 2_000
_DISTILLATION_STEPS, _MAX_NARROW_LABEL_COUNT = 130, 300
_WARM_STEP_FRACTION = 0.4
_PROPORTION_DEVIATION = 0.3  # of a class's log proportion, as estimated from one label per class
_TANGENT_STEP_SIZE, _MAX_TANGENT_STEP_IN_EPS = 0.7, 2
_STATISTICS_BATCH_COUNT = 20


@dataclass(frozen=True)
class NetworkConfig:
    hidden_size: int
    steps: int
    labeled_batch_size: int  # per network
    unlabeled_batch_size: int
    distillation_end: float  # as a fraction of the steps
    learning_rate: float
    beta1: float
    entropy_weight: float
    teacher_sharpness: float  # an inverse temperature


class NetworkMember(Member):
    name = "network"
    is_semi_supervised = True

    def predict_folds(self, teacher: Teacher) -> Array:
        data = self.data
        self._fold_networks = self._train(data.split.train_indices, teacher(), self._fold_config)
        return self._fold_networks.predict(data.task, data.teacher_x)

    def predict_folds_supervised(self) -> Array:
        data, config = self.data, self._fold_config
        steps = np.clip(len(data.split.labeled_indices) // 10, _MIN_FOLD_STEPS, _MAX_FOLD_STEPS)
        config = replace(config, steps=int(steps) // 2, unlabeled_batch_size=0)
        networks = self._train(data.split.train_indices, None, config)
        return networks.predict(data.task, data.x[: len(data.split.folds)])

    def fit(self, teacher: Teacher, weight: float) -> MLP:
        # On small data the folds' networks together match new ones. Large data repays a longer training.
        if self._full_steps < _MIN_REFIT_STEPS:
            return self._fold_networks
        config = replace(
            self._fold_config,
            hidden_size=128 if self._is_narrow else 256,
            steps=min(self._full_steps, _MAX_REFIT_STEPS) * (2 if self._has_manifold else 1),
            labeled_batch_size=int(np.clip(len(self.data.split.labeled_indices) // 8, 32, 384)),
            unlabeled_batch_size=480 if self._is_narrow else 256,
            distillation_end=0.25,
            learning_rate=0.015,
            beta1=0.9,
            # A long training can correct the teacher's confusion of two classes, unless entropy freezes it.
            entropy_weight=0,
            teacher_sharpness=1,
        )
        return self._train([self.data.split.labeled_indices], teacher().mean(0, keepdims=True), config)

    @property
    def _full_steps(self) -> int:
        """What one network needs to learn all that the rows offer."""
        data = self.data
        output_count = min(get_output_count(data.task), 10)
        return max(len(data.x) * output_count // 300, len(data.split.labeled_indices) // 15)

    @property
    def _has_manifold(self) -> bool:
        """Class boundaries are then curved, and the graph is a good teacher."""
        return self.data.tangents is not None

    @property
    def _is_narrow(self) -> bool:
        """With few labels and plain boundaries, the rows that a network sees matter more than its width."""
        return len(self.data.split.labeled_indices) <= _MAX_NARROW_LABEL_COUNT and not self._has_manifold

    @property
    def _fold_config(self) -> NetworkConfig:
        label_count = len(self.data.split.labeled_indices)
        steps = max(min(self._full_steps, _MIN_REFIT_STEPS), label_count // 10)
        steps = int(np.clip(steps, _MIN_FOLD_STEPS, _MAX_FOLD_STEPS))
        return NetworkConfig(
            hidden_size=64 if self._is_narrow else 96 if label_count <= _MAX_NARROW_LABEL_COUNT else 128,
            steps=steps,
            labeled_batch_size=int(np.clip(label_count // 64 * 8, 24, 128)),
            unlabeled_batch_size=168,
            distillation_end=0.75 if self._has_manifold else max(_DISTILLATION_STEPS / steps, 0.4),
            learning_rate=0.02 if self._is_narrow else 0.016,
            beta1=0.6,  # little momentum converges sooner
            entropy_weight=0.3,
            teacher_sharpness=3 if self._has_manifold else 1.5,
        )

    @property
    def _head(self) -> Head:
        return Categorical() if self.data.task.has_classes else Gaussian()

    @cached_property
    def _vat(self) -> FastVATLoss:
        data = self.data
        if data.tangents is None:
            return FastVATLoss(eps=data.eps, head=self._head)
        return TangentVATLoss(
            eps=data.eps,
            head=self._head,
            tangents=data.tangents,
            tangent_step_size=_TANGENT_STEP_SIZE,
            # Where a few factors drive many features, the tangents are far too long.
            max_tangent_step=_MAX_TANGENT_STEP_IN_EPS * data.eps,
        )

    def _train(
        self, train_indices: Sequence[Array], soft_targets: Array | None, config: NetworkConfig
    ) -> MLP:
        """Network k learns the labels at `train_indices[k]`. Without `soft_targets`, only those."""
        data, split, head = self.data, self.data.split, self._head
        points, device, count = data.points, data.points.device, len(train_indices)
        # The ordinal member has regression networks beside these.
        state_name = f"{type(head).__name__} {count}x{config.hidden_size} {soft_targets is None}"
        previous_weights, steps = data.previous_state.get(state_name), data.settings.steps or config.steps
        steps = math.ceil(steps * _WARM_STEP_FRACTION) if previous_weights else steps
        y = torch.from_numpy(split.y.astype(np.int64 if data.task.has_classes else np.float32)).to(device)
        weights = torch.from_numpy(split.weights).to(points) if split.is_weighted else None
        labeled_rows = RowGroups([torch.from_numpy(indices).to(device) for indices in train_indices], weights)
        alpha = 0 if soft_targets is None else data.settings.alpha
        vat = self._vat if alpha else None
        if soft_targets is not None:
            sharpened = data.task.scale_temperature(soft_targets, config.teacher_sharpness)
            targets, means = (
                torch.from_numpy(unflatten(data.task, values)).to(points)
                for values in (sharpened, soft_targets.mean(1))
            )
            proportions = _shrink_proportions(means, len(split.labeled_indices))
            network_indices = torch.arange(count, device=device)[:, None]

        def compute_terms(network: nn.Module, progress: float) -> dict[str, Tensor]:
            is_distilling = soft_targets is not None and progress < config.distillation_end
            labeled = labeled_rows.draw(config.labeled_batch_size)
            unlabeled = draw_rows(targets[0] if is_distilling else points, count, config.unlabeled_batch_size)
            # One batch, so that labeled and unlabeled rows are normalized alike.
            x = points[torch.cat([labeled, unlabeled], 1).flatten()].requires_grad_(alpha > 0)
            output = network(x)
            labeled_output, unlabeled_output = output.unflatten(0, (count, -1)).split(
                [config.labeled_batch_size, config.unlabeled_batch_size], 1
            )
            terms = {
                "labels": head.label_loss(labeled_output, y[labeled, :, None]).mean(),
                "teacher": x.new_zeros(()),
            }
            if is_distilling:
                terms["teacher"] = head.label_loss(
                    unlabeled_output, targets[network_indices, unlabeled]
                ).mean()
            # VAT alone would give up a rare class. These proportions come from the unlabeled rows.
            if soft_targets is not None and data.task.has_classes:
                terms["class_balance"] = class_balance(
                    unlabeled_output.transpose(0, 1), proportions, head=head
                )
                if config.entropy_weight:
                    terms["entropy"] = config.entropy_weight * entropy(unlabeled_output, head=head)
            if vat is not None:
                terms["VAT"] = alpha * vat(network, x, clean=output)
            return terms

        seed, sizes = data.draw_seed(), [points.shape[1], config.hidden_size, config.hidden_size]
        with seeded(seed, device):
            network = BatchedMLPEnsemble(count, sizes, data.task.output_shape).to(points)
            if previous_weights:
                network.load_state_dict(previous_weights)
            history = train(
                network,
                compute_terms,
                steps=steps,
                learning_rate=config.learning_rate,
                optimizer=Adam(network.parameters(), beta1=config.beta1),
                seed=seed + 1,
                verbose=data.settings.verbose and soft_targets is not None,
                parameters_only=True,
                term_weights={"teacher": linear_decay(0, config.distillation_end)},
                capture=True,
                phases=[] if soft_targets is None else [config.distillation_end],
            )
            labeled = labeled_rows.draw(config.labeled_batch_size * _STATISTICS_BATCH_COUNT)
            unlabeled = draw_rows(points, count, config.unlabeled_batch_size * _STATISTICS_BATCH_COUNT)
        data.state[state_name] = network.state_dict()
        if soft_targets is not None:
            self.history = history
        layers = network.fold_normalization(points[torch.cat([labeled, unlabeled], 1).flatten()])
        layer_weights, biases = (
            [part.cpu().numpy() for part in parts] for parts in zip(*layers, strict=True)
        )
        return MLP(layer_weights, biases, data.projection)


def _shrink_proportions(proportions: Tensor, label_count: int) -> Tensor:
    """Toward uniform, by no more than their error: a class with a lucky label spreads into its neighbors."""
    class_count = proportions.shape[-1]
    bound = _PROPORTION_DEVIATION * (class_count / label_count) ** 0.5
    return proportions / (proportions * class_count).clamp(math.exp(-bound), math.exp(bound))
