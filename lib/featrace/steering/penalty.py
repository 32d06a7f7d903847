"""A term for a PyTorch loss: the dependence of the outputs on features, given the label.

It is the squared covariance between functions of the features (see ``basis``) and of the outputs, within
classes. Its gradient is that covariance times the covariance's own gradient. One batch gives the first factor
so noisily that training suffers, so it comes from a running average over earlier batches.

torch is imported on first use, so that a base install can list and document the class.
"""

from contextlib import nullcontext
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from featrace.base.extras import require
from featrace.base.messages import listed
from featrace.costs.reweighting import Target
from featrace.inputs.coding import column_classes
from featrace.inputs.forms import logits_in
from featrace.inputs.study import column_choice, plain_options, read_study
from featrace.steering.basis import away_basis, toward_basis
from featrace.typing import Features, Names, Task, Values

if TYPE_CHECKING:
    from torch import Tensor

# These were chosen on planted shortcuts in Fashion-MNIST's training images.
AWAY, TOWARD = 6.0, 0.3  # what a strength of 1 stands for
PROBABILITY_WEIGHT = 3.0  # on logits alone, a network can balance its errors with a few huge ones
# The long average settles on the push that is needed, and a little of the short one keeps it from swinging.
LONG_ROWS, SHORT_ROWS, SHORT_SHARE = 30_000, 128, 0.1
TOWARD_ROWS, MEAN_ROWS, LEAST_MEAN_ROWS = 2_000, 256, 16
MOST_CLASSES = 3_000  # each keeps a running mean of every output


class DependencePenalty:
    """A term for a PyTorch loss that steers training away from some features, and toward others.

    Make it once from the training rows, and add ``penalty(logits, rows)`` to the loss of every batch. It is
    small where the outputs do not vary with the ``away`` features among rows of one label, and follow
    the ``toward`` ones in the way that those go with the label. Batches may be small and lack classes, and
    may be on any device and in any precision.

    Its gradient rests on earlier batches too, so give each training run a penalty of its own. Its value is
    that of the one batch, and mostly noise in a small one: judge a model with :func:`reliance`.

    Parameters
    ----------
    features
        Of the training rows, in any form that :func:`feature_usage` takes. To push away, a missing value is a
        level of its own. To pull toward, its row is left out for that feature.
    labels, classes, task
        As for :func:`feature_usage`.
    away : names of columns of ``features``, optional
        Those to push away from. The default is all that ``toward`` does not name.
    toward : names of columns of ``features``, optional
        Those to pull toward.
    strength : float
        Multiplies the push away. The default of 1 suits a mean cross-entropy, or a mean squared error on the
        labels as they are given here.
    toward_strength : float
        Multiplies the pull toward.

    Warns
    -----
    OverlapWarning
        If a feature never varies among rows with the same label.

    References
    ----------
    Makar et al. (2022), *Causally motivated shortcut removal using auxiliary labels*, also penalise such a
    dependence. The covariance is that of RCoT (Strobl et al. 2019), with splines for its random waves.

    Examples
    --------
    A stamp agrees with the label in nine rows of ten, and the model learns to leave it alone:

    >>> import torch, featrace as ft
    >>> labels, random = torch.arange(1000) % 2, torch.Generator().manual_seed(0)
    >>> stamp = labels ^ (torch.rand(1000, generator=random) < 0.1)
    >>> inputs = torch.stack([2 * labels + torch.randn(1000, generator=random), stamp], dim=1)
    >>> model = torch.nn.Linear(2, 2)
    >>> optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    >>> penalty = ft.DependencePenalty({"stamp": stamp}, labels)
    >>> for rows in torch.randint(1000, (300, 100), generator=random):
    ...     logits = model(inputs[rows])
    ...     loss = torch.nn.functional.cross_entropy(logits, labels[rows]) + penalty(logits, rows)
    ...     optimizer.zero_grad()
    ...     loss.backward()
    ...     optimizer.step()
    >>> content, shortcut = (model.weight[1] - model.weight[0]).tolist()
    >>> abs(shortcut) < content / 4
    True
    """

    def __init__(
        self,
        features: Features,
        labels: Values,
        *,
        away: Names | None = None,
        toward: Names | None = None,
        strength: float = 1.0,
        toward_strength: float = 1.0,
        classes: Values | None = None,
        task: Task = "auto",
    ) -> None:
        require("torch", "DependencePenalty")
        import torch

        for name, value in {"strength": strength, "toward_strength": toward_strength}.items():
            if not isinstance(value, Real) or not 0 <= value < np.inf:
                raise ValueError(f"{name} must be a number of 0 or more, not {value!r}.")
        self.strength, self.toward_strength = strength, toward_strength
        study = read_study(features, labels, None, None, task, plain_options(0, classes), tested=False)
        self.toward = column_choice(toward, study.features, "toward")
        others = [name for name in study.features if name not in self.toward]
        self.away = others if away is None else column_choice(away, study.features, "away")
        if both := [name for name in self.away if name in self.toward]:
            raise ValueError(f"away and toward both name {listed(both)}.")
        if not self.away + self.toward:
            raise ValueError("away and toward name no feature, so there is nothing to steer.")
        label, levels = study.label, Target(study).classes
        if len(levels) > MOST_CLASSES:
            raise ValueError(
                f"labels has {len(levels):,} classes, and the limit is {MOST_CLASSES:,}. "
                "If they are amounts, pass task='regression'."
            )
        self._regression, self._classes = not label.categorical, len(levels)
        # A variance that is small for these outputs. It stands to a squared error as 0.25 to a cross-entropy.
        self._small = 0.025 * float(label.values.var()) if self._regression else 0.25
        self._fixed = {"class": torch.from_numpy(levels.codes.astype(np.int64))}
        self._study = study
        # Where each given row stands among those that have a label, or -1.
        self._places = (
            None if study.kept is None else torch.from_numpy(study.spread(np.arange(study.n) + 1) - 1)
        )
        if self.away:
            self._fixed["away"] = torch.from_numpy(
                away_basis({n: study.features[n] for n in self.away}, label, levels)
            )
        if self.toward:
            basis = toward_basis({name: study.features[name] for name in self.toward}, label, levels)
            self._fixed["toward"], self._fixed["slopes"] = map(torch.from_numpy, basis)
        self._running: dict[str, Tensor] = {}

    def __call__(self, outputs: "Tensor", rows: "Values | Tensor") -> "Tensor":
        """The penalty of one batch, as a scalar. Outputs that need no gradient leave no trace in it.

        Parameters
        ----------
        outputs : tensor
            (batch, classes) logits, one logit per row for two classes, or a regression's predictions.
        rows : (batch,)
            The batch's positions among the training rows, from 0.
        """
        import torch

        outputs = logits_in(outputs, "outputs")
        rows, device = self._checked(outputs, rows), outputs.device
        if self._places is not None:
            rows = self._places[rows.cpu()]
            outputs, rows = outputs[(rows >= 0).to(device)], rows[rows >= 0]
            if not len(rows):
                return outputs.sum()
        for tensors in (self._fixed, self._running):
            tensors.update({name: tensor.to(device) for name, tensor in tensors.items()})
        mixed = torch.amp.is_autocast_available(device.type)
        with torch.autocast(device.type, enabled=False) if mixed else nullcontext():
            values = outputs.to(torch.promote_types(outputs.dtype, torch.float32)).reshape(len(rows), -1)
            running = dict(self._running)
            penalty = self._penalty(values, rows.to(device), running)
        if outputs.requires_grad and torch.is_grad_enabled():
            self._remember(running, self._fixed["class"][rows.to(device)], values.isfinite().all())
        return penalty

    def _remember(self, running: dict[str, "Tensor"], classes: "Tensor", finite: "Tensor") -> None:
        """Keep a batch's averages if it is ``finite``. Mixed precision overflows now and then."""
        means, of_batch = running.pop("means"), running.pop("means of the batch").detach()
        # In place, since a copy of all classes' means would take time in the square of their number.
        means[classes] = of_batch.to(means.dtype).where(finite, means[classes])
        kept = {name: new.detach().where(finite, self._running.get(name, 0)) for name, new in running.items()}
        self._running = kept | {"means": means}

    def state_dict(self) -> dict[str, "Tensor"]:
        """The running averages, for a checkpoint."""
        return {name: tensor.clone() for name, tensor in self._running.items()}

    def load_state_dict(self, state: dict[str, "Tensor"]) -> None:
        """Go on from :meth:`state_dict`.

        Parameters
        ----------
        state : dict
            From a penalty with the same features and labels.
        """
        self._running = {name: tensor.clone() for name, tensor in state.items()}

    def _checked(self, outputs: "Tensor", rows: "Values | Tensor") -> "Tensor":
        import torch

        if (
            not isinstance(outputs, torch.Tensor)
            or not outputs.is_floating_point()
            or outputs.ndim not in (1, 2)
        ):
            found = (
                f"{outputs.dtype} of shape {tuple(outputs.shape)}"
                if torch.is_tensor(outputs)
                else type(outputs).__name__
            )
            raise ValueError(
                f"outputs must be a tensor of floats, (batch,) or (batch, classes), not {found}."
            )
        if outputs.shape[1:] in ((), (1,)) and not self._regression and self._classes > 2:
            raise ValueError(
                f"labels has {self._classes} classes, but outputs has one number per row. Pass a logit per "
                "class, or for amounts make the penalty with task='regression'."
            )
        places = rows if isinstance(rows, torch.Tensor) else torch.tensor(np.asarray(rows))
        if (
            places.is_floating_point()
            or places.dtype == torch.bool
            or places.shape != outputs.shape[:1]
            or not len(places)
        ):
            raise ValueError(
                f"rows must hold a position for each of the {len(outputs)} outputs, but is {places.dtype} "
                f"of shape {tuple(places.shape)}."
            )
        n, places = self._study.rows_given, places.long()  # torch cannot compare Polars' unsigned numbers
        # On a GPU this check would make every step wait for the one before.
        if places.device.type == "cpu" and not 0 <= places.min() <= places.max() < n:
            raise ValueError(
                f"rows must lie from 0 to {n - 1}, but reach from {places.min()} to {places.max()}."
            )
        return places

    def _penalty(self, values: "Tensor", rows: "Tensor", running: dict[str, "Tensor"]) -> "Tensor":
        import torch

        if not self._regression:
            values = torch.cat([0 * values, values], dim=1) if values.shape[1] == 1 else values
            values = torch.cat(
                [values - values.mean(1, keepdim=True), PROBABILITY_WEIGHT * values.softmax(1)], dim=1
            )
        values = self._within_classes(values, self._fixed["class"][rows], running)
        penalty = values.new_zeros(())
        if self.away:
            # A cross-entropy holds each of many logits less firmly, so less is needed to move them.
            push = AWAY * self.strength * (1 if self._regression else (2 / max(self._classes, 2)) ** 0.5)
            penalty = penalty + push * _dependence(self._fixed["away"][rows], values, running)
        if self.toward:
            logits = values if self._regression else values[:, : values.shape[1] // 2]
            wanted = self._fixed["toward"][rows] @ self._fixed["slopes"]
            shortfall = _shortfall(wanted.to(values.dtype), self._by_class(logits), self._small, running)
            penalty = penalty + 4 * self._small * TOWARD * self.toward_strength * shortfall
        return penalty

    def _by_class(self, logits: "Tensor") -> "Tensor":
        """The columns in the order of the labels' classes."""
        if self._regression:
            return logits
        classes = column_classes(logits.shape[1], (), self._study, "outputs")[0]
        place = {name: at for at, name in enumerate(classes)}
        return logits[:, [place[name] for name in self._study.label.levels or ()]]

    def _within_classes(self, values: "Tensor", classes: "Tensor", running: dict[str, "Tensor"]) -> "Tensor":
        """Less each class's running mean. The features have none left, so this only takes noise away."""
        import torch

        if "means" not in running:
            running["means"] = values.new_zeros(self._classes, values.shape[1])
        means = running["means"][classes].to(values.dtype)
        if means.shape[1] != values.shape[1]:
            raise ValueError("outputs has other columns than before. Give each model a penalty of its own.")
        counts = values.new_zeros(self._classes).index_add(0, classes, values.new_ones(len(classes)))
        memory = max(MEAN_ROWS / self._classes, LEAST_MEAN_ROWS)
        running["counts"] = counts = counts + running.get("counts", 0) * (-counts / memory).exp()
        # The rows of a class add up in the place of its last one.
        places = torch.arange(len(classes), device=classes.device)
        last = classes.new_zeros(self._classes).scatter_reduce(0, classes, places, "amax")[classes]
        sums = torch.zeros_like(values).index_add(0, last, values - means)[last]
        running["means of the batch"] = means = means + sums / counts[classes, None].to(values.dtype)
        return values - means


def _dependence(basis: "Tensor", values: "Tensor", running: dict[str, "Tensor"]) -> "Tensor":
    """The sum of the squared covariances."""
    now = basis.to(values.dtype).T @ values / len(values)
    long, short = (_average(running, f"away {m}", now, len(values), m) for m in (LONG_ROWS, SHORT_ROWS))
    return _valued(2 * (long.lerp(short, SHORT_SHARE) * now).sum(), now.square().sum())


def _shortfall(wanted: "Tensor", values: "Tensor", small: float, running: dict[str, "Tensor"]) -> "Tensor":
    """(1 - r)², for their correlation r. Larger outputs alone gain nothing, and the pull fades as r grows."""
    n = len(values)
    covariance, variance = (wanted * values).sum() / n, values.square().sum() / n + small
    usual_variance = _average(running, "variance", variance, n, TOWARD_ROWS)
    usual = _average(running, "toward", covariance, n, TOWARD_ROWS)
    r = (covariance - usual * variance / usual_variance / 2) / usual_variance.sqrt()  # to first order
    slope = -2 * (1 - usual / usual_variance.sqrt())
    return _valued(slope * r, (1 - covariance / variance.sqrt()).square())


def _average(running: dict[str, "Tensor"], name: str, now: "Tensor", rows: int, memory: int) -> "Tensor":
    """Add a batch's mean to an average over about the last ``memory`` rows, and return that."""
    kept = float(np.exp(-rows / memory))
    for key, added in {name: rows * now.detach(), f"{name} rows": now.new_full((), rows)}.items():
        running[key] = kept * running.get(key, 0) + added
    return (running[name] / running[f"{name} rows"]).to(now.dtype)


def _valued(gradient_of: "Tensor", value: "Tensor") -> "Tensor":
    return value.detach() + (gradient_of - gradient_of.detach())
