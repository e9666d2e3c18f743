"""The kernel member: ridge regression on the class indicators, with a Laplace kernel."""

from collections.abc import Sequence

import numpy as np
import torch

from lisse.arrays import Array
from lisse.ensemble.members.base import TeachingMember
from lisse.ensemble.relevance import compute_feature_scales
from lisse.ensemble.tasks import Task

_MAX_LABELS, _MAX_FEATURES = 500, 256
_PENALTY, _LOGIT_SCALE = 0.05, 6


class KernelMember(TeachingMember):
    """It would have to store the labeled rows to predict new ones."""

    name = "kernel"

    @classmethod
    def supports(cls, task: Task) -> bool:
        return task.has_classes

    def predict_teacher_rows(self, train_indices: Sequence[Array]) -> Array:
        return np.array([self._predict(rows[:_MAX_LABELS]) for rows in train_indices], np.float32)

    def _predict(self, rows: Array) -> Array:
        data = self.data
        y, weights = data.task.encode(data.split.y[rows]), data.split.weights[rows]
        scales = compute_feature_scales(data.x[rows], y, weights)
        features = np.argsort(-scales)[:_MAX_FEATURES]
        x = torch.from_numpy(np.r_[data.x[rows][:, features], data.teacher_x[:, features]] * scales[features])
        distances = torch.cdist(x, x[: len(rows)])
        gram, kernel = np.split(distances.div_(-distances.mean() - 1e-12).exp_().numpy(), [len(rows)])
        mean = np.average(y, 0, weights)
        coefficients = np.linalg.solve(gram + np.diag(_PENALTY / weights), y - mean).astype(kernel.dtype)
        return data.task.activate(_LOGIT_SCALE * (kernel @ coefficients + mean))
