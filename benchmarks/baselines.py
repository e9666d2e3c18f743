"""What lisse is held against on tables."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from benchmarks.poisson import build_weights, learn_poisson, refine_with_mbo

BASELINES = ["logistic", "forest", "extra trees", "spreading", "self-training", "Poisson", "PoissonMBO"]


class Standardised:
    """Categories as flags, gaps as medians, every column standardised and clipped at ±5."""

    def __init__(self, frame):
        x = pd.get_dummies(frame.fillna(frame.median(numeric_only=True)), dummy_na=True).to_numpy(np.float64)
        x = x[:, x.std(0) > 0]
        self.x = ((x - x.mean(0)) / x.std(0)).clip(-5, 5).astype(np.float32)
        # Computed once for all label draws.
        self._distances = cache(lambda: kneighbors_graph(self.x, 10, mode="distance"))

    def transductions(self, y):
        x, given, weights = self.x, y >= 0, build_weights(self._distances())
        # LabelSpreading's own "knn" kernel.
        connectivity = sparse.csr_matrix(self._distances(), copy=True)
        connectivity.data[:] = 1
        poisson = learn_poisson(weights, y)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            predictions = [
                LogisticRegression(max_iter=500).fit(x[given], y[given]).predict(x),
                RandomForestClassifier(200, random_state=0).fit(x[given], y[given]).predict(x),
                ExtraTreesClassifier(200, random_state=0).fit(x[given], y[given]).predict(x),
                LabelSpreading(lambda *_: connectivity, alpha=0.8).fit(x, y).transduction_,
                SelfTrainingClassifier(LogisticRegression(max_iter=500)).fit(x, y).predict(x),
                poisson.argmax(1),
                refine_with_mbo(weights, y, poisson).argmax(1),
            ]
        return dict(zip(BASELINES, predictions, strict=True))

    def modssc(self, y, seed, steps=None, learning_rate=1e-3, **settings):
        """modssc's VAT on its own default network. `steps` is rounded up to whole epochs."""
        import torch
        from modssc.inductive.deep import build_torch_bundle_from_classifier
        from modssc.inductive.methods.vat import VATMethod, VATSpec
        from modssc.inductive.types import DeviceSpec, InductiveDataset

        x, labels, given = torch.tensor(self.x).contiguous(), torch.tensor(y), torch.tensor(y >= 0)
        bundle = build_torch_bundle_from_classifier(
            classifier_id="mlp",
            classifier_backend="torch",
            classifier_params={"lr": learning_rate},
            sample=x,
            num_classes=int(y.max()) + 1,
            seed=seed,
            ema=False,
        )
        if steps:
            settings["max_epochs"] = -(-steps * VATSpec.batch_size // len(x))
        method = VATMethod(VATSpec(model_bundle=bundle, **settings))
        method.fit(InductiveDataset(x[given], labels[given], x[~given]), device=DeviceSpec("cpu"), seed=seed)
        return method.predict(x).numpy()
