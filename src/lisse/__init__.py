"""Adversarial and virtual adversarial training on PyTorch.

Names load on first use, so a loss imports torch and nothing else heavy, and `lisse --help` not even that.
"""

__lazy_modules__ = [
    "lisse.core.balls",
    "lisse.core.diagnostics",
    "lisse.core.heads",
    "lisse.core.loss",
    "lisse.core.sites",
    "lisse.core.terms",
    "lisse.estimators.classifier",
    "lisse.estimators.regressor",
    "lisse.estimators.saved.files",
    "lisse.estimators.selecting",
    "lisse.evaluation.checking",
    "lisse.evaluation.radius",
    "lisse.evaluation.robustness.evaluating",
    "lisse.evaluation.robustness.result",
    "lisse.losses",
    "lisse.report.robustness",
    "lisse.workflow.labeling",
    "lisse.workflow.predicting",
    "lisse.workflow.selecting",
    "lisse.workflow.summary",
    "lisse.preprocessing.dropped",
]

from lisse.core.balls import L2, Linf
from lisse.core.diagnostics import Diagnostics
from lisse.core.heads import Bernoulli, Categorical, Gaussian
from lisse.core.loss import AdversarialLoss
from lisse.core.sites import Embeddings, Input, Layer
from lisse.core.terms import class_balance, entropy
from lisse.estimators.classifier import VATClassifier
from lisse.estimators.regressor import VATRegressor
from lisse.estimators.saved.files import load
from lisse.estimators.selecting import select_rows
from lisse.evaluation.checking import check
from lisse.evaluation.radius import suggest_eps
from lisse.evaluation.robustness.evaluating import evaluate
from lisse.evaluation.robustness.result import Robustness
from lisse.losses import (
    AWPLoss,
    FastVATLoss,
    FGMLoss,
    FGSMLoss,
    FreeLBLoss,
    PGDLoss,
    RPTLoss,
    SMARTLoss,
    TRADESLoss,
    VATLoss,
)
from lisse.preprocessing.dropped import DropReason
from lisse.report.robustness import draw_examples, draw_robustness
from lisse.workflow.labeling import label_file
from lisse.workflow.predicting import predict_file
from lisse.workflow.selecting import select_file
from lisse.workflow.summary import LabelSummary, PredictSummary, SelectSummary

__all__ = [
    "L2",
    "AWPLoss",
    "AdversarialLoss",
    "Bernoulli",
    "Categorical",
    "Diagnostics",
    "DropReason",
    "Embeddings",
    "FGMLoss",
    "FGSMLoss",
    "FastVATLoss",
    "FreeLBLoss",
    "Gaussian",
    "Input",
    "LabelSummary",
    "Layer",
    "Linf",
    "PGDLoss",
    "PredictSummary",
    "RPTLoss",
    "Robustness",
    "SMARTLoss",
    "SelectSummary",
    "TRADESLoss",
    "VATClassifier",
    "VATLoss",
    "VATRegressor",
    "check",
    "class_balance",
    "draw_examples",
    "draw_robustness",
    "entropy",
    "evaluate",
    "label_file",
    "load",
    "predict_file",
    "select_file",
    "select_rows",
    "suggest_eps",
]
