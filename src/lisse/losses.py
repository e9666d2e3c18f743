"""The named methods. Each is a few defaults over the engine. `AdversarialLoss` documents the shared settings.

In the equations, D(r) = KL(p(·|x) ‖ p(·|x + r)), L(r) is the label's loss at x + r, unit(v) = v / ‖v‖₂,
and Π projects onto the ball. Norms are per example, and r is a constant for the weights' gradient.
"""

from dataclasses import dataclass
from typing import ClassVar

from lisse.core.balls import Ball
from lisse.core.loss import AdversarialLoss
from lisse.core.searches import Ascent, Power, Search, Step, TargetClassStep, check_count
from lisse.core.sites import Embeddings, Site
from lisse.core.weight_loss import WeightLoss

WORD_VECTORS = Embeddings(or_input=True)


@dataclass(kw_only=True, eq=False)
class VATLoss(AdversarialLoss):
    """Virtual adversarial training: the prediction should not change within eps. It needs no labels.

        d ~ uniform on the unit sphere;  `ip` times:  d ← unit(∇D(xi · d));  returns D(eps · d)

    The clean prediction is a constant. As `ip` grows, with a small `xi`, d becomes the top eigenvector of
    D's Hessian.

    >>> import torch
    >>> model, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    >>> vat = VATLoss(eps=0.5)
    >>> vat(model, x).backward()
    >>> vat.perturbation(model, x).norm(dim=1)
    tensor([0.5000, 0.5000])

    Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training", TPAMI 2018. The paper fixes xi at 1e-6;
    our default is a wide probe that follows the data, which trains better and survives rounding. All passes
    share one dropout mask.

    Args:
        xi: the probe's length. By default eps · √size / 2 for each example, kept between eps and ‖x‖. A
            length that rounding would erase is raised: to 1.5e-5 ‖x‖ in float32, 0.03 ‖x‖ in float16 and
            TF32, and 0.09 ‖x‖ in bfloat16.
        ip: the number of power iterations. With 0 this is `RPTLoss`.
    """

    xi: float | None = None
    ip: int = 1

    allows_auto_eps: ClassVar[bool] = True

    def search(self) -> Search:
        return Power(check_count("ip", self.ip, minimum=0), self.xi)


@dataclass(kw_only=True, eq=False)
class RPTLoss(AdversarialLoss):
    """Random perturbation training: VAT without the search, and the baseline that VAT must beat.

        d ~ uniform on the unit sphere;  returns D(eps · d)

    >>> import torch
    >>> RPTLoss(eps=0.5).perturbation(torch.nn.Linear(4, 3), torch.randn(2, 4)).norm(dim=1)
    tensor([0.5000, 0.5000])

    Miyato, Maeda, Koyama and Ishii, "Virtual Adversarial Training", TPAMI 2018. We differ only in that both
    passes share one dropout mask.
    """

    def search(self) -> Search:
        return Power(steps=0)


@dataclass(kw_only=True, eq=False)
class FastVATLoss(AdversarialLoss):
    """VAT without the probe pass: step toward a random other class, on the clean pass's own graph.

        k ~ uniform over the classes but the predicted one, c;  returns D(eps · unit(∇ₓ(logit k − logit c)))

    A Bernoulli head pushes each logit toward 0. A Gaussian head follows Jᵀu, for the output's Jacobian J
    and a random u. `clean` is reused if its graph leads back to the input, which takes
    `x.requires_grad_()` before your forward pass; otherwise the pass is redone.

    >>> import torch
    >>> model, x = torch.nn.Linear(4, 3), torch.randn(2, 4).requires_grad_()
    >>> FastVATLoss(eps=0.5).perturbation(model, x, clean=model(x)).norm(dim=1)
    tensor([0.5000, 0.5000])

    This method is lisse's own. It is not in the VAT paper (Miyato et al., TPAMI 2018), whose term it keeps
    and whose power iteration it replaces.
    """

    allows_auto_eps: ClassVar[bool] = True

    def search(self) -> Search:
        return TargetClassStep()


@dataclass(kw_only=True, eq=False)
class FGMLoss(AdversarialLoss):
    """The fast gradient method: the label's loss after one L2 step against it.

        returns L(eps · unit(∇L(0)))

    `accumulate` backpropagates L(0) and this term in two forward-backward pairs.

    >>> import torch
    >>> model, x, y = torch.nn.Linear(4, 3), torch.randn(2, 4), torch.tensor([0, 2])
    >>> bool(FGMLoss(eps=0.5)(model, x, y) > torch.nn.functional.cross_entropy(model(x), y))
    True

    Miyato, Dai and Goodfellow, "Adversarial Training Methods for Semi-Supervised Text Classification",
    ICLR 2017. The paper normalises the embedding table; we leave the model alone, so eps is in its units.
    """

    needs_labels: ClassVar[bool] = True
    shares_backward: ClassVar[bool] = True

    def search(self) -> Search:
        return Step()


@dataclass(kw_only=True, eq=False)
class FGSMLoss(FGMLoss):
    """The fast gradient sign method: the label's loss after one L∞ step against it.

        returns L(eps · sign(∇L(0)))

    >>> import torch
    >>> model, x, y = torch.nn.Linear(2, 3), torch.randn(1, 2), torch.tensor([1])
    >>> FGSMLoss(eps=0.25).perturbation(model, x, y).abs()
    tensor([[0.2500, 0.2500]])

    Goodfellow, Shlens and Szegedy, "Explaining and Harnessing Adversarial Examples", ICLR 2015. The paper's
    objective is half the clean loss plus half this term; the call returns the term alone.
    """

    norm: str | Ball = "linf"


@dataclass(kw_only=True, eq=False)
class PGDLoss(AdversarialLoss):
    """Min-max training by projected gradient ascent. It is a whole objective: add no clean loss.

        r ~ uniform in the ball;  `steps` times:  r ← Π(r + step_size · s(∇L(r)));  returns L(r)

    where s is sign for L∞ and unit for L2.

    >>> import torch
    >>> model, x, y = torch.nn.Linear(4, 3), torch.rand(2, 4), torch.tensor([0, 2])
    >>> r = PGDLoss(eps=0.3, bounds=(0, 1)).perturbation(model, x, y)
    >>> bool(r.abs().max() <= 0.3 and (x + r).min() >= 0)
    True

    Madry, Makelov, Schmidt, Tsipras and Vladu, "Towards Deep Learning Models Resistant to Adversarial
    Attacks", ICLR 2018. The paper clamps to the pixel range; we clamp only to the `bounds` you give.

    Args:
        steps: the number of ascent steps.
        step_size: their length. By default 2.5 · eps / steps.
        random_start: start anywhere in the ball, not at r = 0.
    """

    norm: str | Ball = "linf"
    update_stats: bool = True
    steps: int = 10
    step_size: float | None = None
    random_start: bool = True

    needs_labels: ClassVar[bool] = True
    is_whole_objective: ClassVar[bool] = True

    def search(self) -> Search:
        return Ascent(check_count("steps", self.steps, minimum=1), self.step_size, float(self.random_start))


@dataclass(kw_only=True, eq=False)
class TRADESLoss(AdversarialLoss):
    """The robustness term of TRADES. Add it to the clean loss, times β (6 is usual).

        r ~ uniform within eps / 10;  `steps` times:  r ← Π(r + step_size · sign(∇D(r)));  returns D(r)

    The weights' gradient flows through both predictions.

    >>> import torch
    >>> model, x = torch.nn.Linear(4, 3), torch.randn(2, 4)
    >>> bool(TRADESLoss(eps=0.3)(model, x) > 0)
    True

    Zhang, Yu, Jiao, Xing, El Ghaoui and Jordan, "Theoretically Principled Trade-off between Robustness and
    Accuracy", ICML 2019. The authors start from noise of 0.001 and search in eval mode. Our start follows
    eps, so that it survives rounding, and the model stays in the mode it is in.

    Args:
        steps: the number of ascent steps.
        step_size: their length. By default 2.5 · eps / steps.
    """

    norm: str | Ball = "linf"
    steps: int = 10
    step_size: float | None = None

    attaches_clean: ClassVar[bool] = True

    def search(self) -> Search:
        return Ascent(check_count("steps", self.steps, minimum=1), self.step_size, spread=0.1)


@dataclass(kw_only=True, eq=False)
class SMARTLoss(TRADESLoss):
    """The smoothness term of SMART: TRADES's search on the word vectors, with a symmetric divergence.

        S(r) = D(r) + KL(p(·|x + r) ‖ p(·|x));  ascend S as TRADES ascends D;  returns S(r)

    Inputs that hold no token ids are perturbed themselves.

    >>> import torch
    >>> model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Flatten(), torch.nn.Linear(8, 2))
    >>> SMARTLoss(eps=0.01).perturbation(model, torch.tensor([[1, 7]])).shape
    torch.Size([1, 2, 4])

    Jiang, He, Chen, Liu, Gao and Zhao, "SMART: Robust and Efficient Fine-Tuning for Pre-trained Natural
    Language Models through Principled Regularized Optimization", ACL 2020. The paper's proximal-point
    optimiser is not included. We step along the gradient's sign, and our start and step follow eps.
    """

    at: Site = WORD_VECTORS
    steps: int = 1

    is_symmetric: ClassVar[bool] = True


@dataclass(kw_only=True, eq=False)
class FreeLBLoss(PGDLoss):
    """Train on every point of the ascent, not just the last. It is a whole objective: add no clean loss.

        r₁ ~ uniform in the ball;  rₖ₊₁ = Π(rₖ + step_size · unit(∇L(rₖ)));  returns the mean of the L(rₖ)

    Train with `accumulate`, which takes `steps` forward-backward pairs. The plain call gives the same
    gradient, but holds all the graphs at once and differentiates the earlier ones twice.

    >>> import torch
    >>> model, x, y = torch.nn.Linear(4, 3), torch.randn(2, 4), torch.tensor([0, 2])
    >>> loss = FreeLBLoss(eps=0.5).accumulate(model, x, y)
    >>> model.weight.grad.shape
    torch.Size([3, 4])

    Zhu, Cheng, Gan, Sun, Goldstein and Liu, "FreeLB: Enhanced Adversarial Training for Natural Language
    Understanding", ICLR 2020. As there, all passes share one dropout mask. The paper draws its start from a
    cube inside the ball, and always perturbs word vectors: pass `at=Embeddings()` for that.

    Args:
        steps: the number of points, the start included.
        step_size: the length of each move. By default 2.5 · eps / (steps − 1).
    """

    norm: str | Ball = "l2"
    steps: int = 3

    averages_path: ClassVar[bool] = True
    shares_backward: ClassVar[bool] = True

    def search(self) -> Search:
        moves = check_count("steps", self.steps, minimum=1) - 1
        return Ascent(moves, self.step_size, float(self.random_start))


@dataclass(kw_only=True, eq=False)
class AWPLoss(WeightLoss):
    """Adversarial weight perturbation. It is a whole objective: add no clean loss.

        g = ∇J(w);  v = gamma · ‖w‖ · unit(g) for each weight tensor of two or more axes;  returns J(w + v)

    J is the label's loss if `inner` is None, the term of `inner` if that is a whole objective (PGD, FreeLB),
    and else their sum. `inner` searches its r once, at w. Both r and v are constants for the weights'
    gradient. The model's own weights are never written to, and frozen ones are not perturbed.

    >>> import torch
    >>> model, x, y = torch.nn.Linear(4, 3), torch.randn(2, 4), torch.tensor([0, 2])
    >>> awp = AWPLoss(gamma=0.01, inner=TRADESLoss(eps=0.1), inner_weight=6.0)
    >>> awp(model, x, y).backward()
    >>> (awp.perturbation(model, x, y)["weight"].norm() / model.weight.norm()).detach()
    tensor(0.0100)

    Wu, Xia and Wang, "Adversarial Weight Perturbation Helps Robust Generalization", NeurIPS 2020. The
    authors' code adds v to the weights and subtracts it after the optimizer's step. Here the optimizer, and
    so its weight decay, sees w.

    Args:
        gamma: the norm of v, as a fraction of each tensor's norm.
        inner: a loss that perturbs the inputs. The call's `mask` and `clean` serve its search.
        inner_weight: the factor of its term, such as the β of TRADES.
        head, criterion, reduction: as in `AdversarialLoss`, for the label's loss. One that is set on only
            one of this loss and `inner` serves both, except the criterion of a term without labels.
        generator: the source of the random v of `random_baseline`.
        update_stats: let the last pass at w + v update running statistics, whatever `inner` says.
    """
