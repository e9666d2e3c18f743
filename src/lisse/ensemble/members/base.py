"""The protocol of an ensemble member."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from lisse.arrays import Array
from lisse.ensemble.predictors import Predictor
from lisse.ensemble.tasks import Task
from lisse.ensemble.training_data import TrainingData
from lisse.training.loop import History

#: Returns soft targets for the teacher rows, as (folds, rows, outputs), from the members fitted so far.
type Teacher = Callable[[], Array]


class Member(ABC):
    """One learner during one fit. `predict_folds` is called first."""

    name: ClassVar[str]
    is_semi_supervised: ClassVar[bool] = False
    #: False for a member that cannot predict new rows. It only teaches the later ones.
    is_inductive: ClassVar[bool] = True

    def __init__(self, data: TrainingData) -> None:
        self.data = data
        self.history: History = {}
        #: Evidence besides the labels, as Dirichlet counts for the weights of members, by name.
        self.extra_prior_counts: dict[str, float] = {}

    @classmethod
    def supports(cls, task: Task) -> bool:
        return True

    @abstractmethod
    def predict_folds(self, teacher: Teacher) -> Array:
        """(folds, teacher rows, outputs). Fold k learns only the labels at `split.train_indices[k]`."""

    def predict_folds_supervised(self) -> Array:
        """The same without unlabeled rows, for the validation rows. For semi-supervised members."""
        raise NotImplementedError

    def fit(self, teacher: Teacher, weight: float) -> Predictor:
        """On all labels. Only an inductive member is asked. `weight` is its fraction of the ensemble."""
        raise NotImplementedError


class TeachingMember(Member):
    """One that needs no teacher, and is fast enough to choose the rows to label."""

    is_inductive: ClassVar[bool] = False

    @abstractmethod
    def predict_teacher_rows(self, train_indices: Sequence[Array]) -> Array:
        """(models, teacher rows, outputs), with one model for each entry of `train_indices`."""

    def predict_folds(self, teacher: Teacher | None = None) -> Array:
        return self.predict_teacher_rows(self.data.split.train_indices)


class SupervisedMember(TeachingMember):
    is_inductive = True

    @abstractmethod
    def fit_models(self, train_indices: Sequence[Array]) -> Predictor:
        """One model for each entry of `train_indices`."""

    def predict_teacher_rows(self, train_indices: Sequence[Array]) -> Array:
        return self.fit_models(train_indices).predict(self.data.task, self.data.teacher_x).astype(np.float32)

    def fit(self, teacher: Teacher, weight: float) -> Predictor:
        return self.fit_models([self.data.split.labeled_indices])
