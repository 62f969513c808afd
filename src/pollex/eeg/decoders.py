"""Classifiers that are trained on many labellings of the same trials at once.

Each takes features (times, trials, ...) and labels (labellings, training trials), and returns the
predicted classes (times, labellings, test trials). Nothing is fitted on the test trials.
"""

import numpy as np

from pollex.arrays import Floats, Ints

SHRINKAGE_RANGE = (0.05, 0.95)
BATCH = 50  # labellings at a time
MOST_CSP_DIMENSIONS = 20
CSP_RIDGE = 0.1


def predict_lda(train: Floats, test: Floats, labels: Ints, classes: int) -> Ints:
    """Shrinkage LDA with equal priors, on standardised features (times, trials, features).

    The within-class covariance is the total one less a term of rank `classes`. So the data are
    factorised once, and by Woodbury's identity each labelling costs one small solve.
    """
    train, test = _standardised(train.astype(float), test.astype(float))
    count = train.shape[1]
    left, sizes, axes = np.linalg.svd(train, full_matrices=False)
    variances = sizes**2 / count
    shrinkage = ledoit_wolf(train, variances).clip(*SHRINKAGE_RANGE)[:, None]
    scale = (variances + shrinkage / (1 - shrinkage))[:, None] ** -0.5
    train, test = left * sizes[:, None] * scale, test @ axes.swapaxes(1, 2) * scale

    predicted = []
    for start in range(0, len(labels), BATCH):
        averager, shares = _class_weights(labels[start : start + BATCH], classes)
        flat_means = averager.reshape(-1, count) @ train
        means = flat_means.reshape(len(train), *shares.shape, -1)
        gram = means @ means.swapaxes(2, 3)
        inverse = np.linalg.inv(np.eye(classes) - gram * shares[:, None])
        likeness = (flat_means @ test.swapaxes(1, 2)).reshape(len(train), *shares.shape, -1)
        offsets = 0.5 * (inverse * gram).sum(axis=3, keepdims=True)
        predicted.append(_winner(inverse @ likeness - offsets, shares))
    return np.concatenate(predicted, axis=1)


def predict_binned_lda(train: Floats, test: Floats, labels: Ints, classes: int) -> Ints:
    """`predict_lda` on features (1, trials, bins, channels), with the channels whitened first.

    There are too few trials for the covariance of all features. But that of the channels is much
    the same in every bin, and so can be estimated from all bins together.
    """
    centred = (train[0] - train[0].mean(axis=0, dtype=float)).reshape(-1, train.shape[3])
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    shrinkage = max(float(ledoit_wolf(centred, variances)), SHRINKAGE_RANGE[0])
    shrunk = (1 - shrinkage) * variances + shrinkage * variances.mean()
    whitener = axes / np.sqrt(shrunk.clip(min=1e-20)) @ axes.T
    train, test = ((part @ whitener).reshape(*part.shape[:2], -1) for part in (train, test))
    return predict_lda(train, test, labels, classes)


def ledoit_wolf(centred: Floats, variances: Floats) -> Floats:
    """The shrinkage of each (trials, features) matrix, given its covariance's eigenvalues."""
    count, features = centred.shape[-2:]
    squares = np.square(variances).sum(axis=-1)
    spread = squares - variances.sum(axis=-1) ** 2 / features
    noise = (np.square(np.square(centred).sum(axis=-1)).mean(axis=-1) - squares) / count
    return np.minimum(noise / spread.clip(min=1e-12), 1.0)


def predict_csp(train: Floats, test: Floats, labels: Ints, classes: int) -> Ints:
    """LDA on the log power of common spatial patterns, from covariances (times, trials, c, c).

    The patterns are fitted for each labelling at the first time, which is the whole window.
    """
    whitener = csp_whitener(train[0])
    train, test = (
        (whitener @ part @ whitener.T).reshape(*part.shape[:2], -1) for part in (train, test)
    )
    predicted = []
    for start in range(0, len(labels), BATCH):
        averager, shares = _class_weights(labels[start : start + BATCH], classes)
        averager, size = averager.astype(train.dtype), len(whitener)
        filters = csp_filters((averager @ train[0]).reshape(*shares.shape, size, size))
        outer = (filters[..., None] * filters[..., None, :]).reshape(-1, size**2)
        powers = (
            np.log((outer @ part.swapaxes(1, 2)).clip(min=1e-12))
            .reshape(len(part), *filters.shape[:2], -1)
            .swapaxes(2, 3)
            for part in (train, test)
        )
        predicted.append(_ridge_lda(*_standardised(*powers), averager, shares))
    return np.concatenate(predicted, axis=1)


def csp_whitener(covariances: Floats) -> Floats:
    """(dimensions, channels) whitens the strongest principal components of the mean covariance."""
    variances, axes = np.linalg.eigh(covariances.mean(axis=0, dtype=float))
    variances = variances.clip(min=1e-20)
    kept = np.flatnonzero(variances > 1e-5 * variances[-1])[-MOST_CSP_DIMENSIONS:]
    return (axes[:, kept] / np.sqrt(variances[kept])).T.astype(covariances.dtype)


def csp_filters(class_covariances: Floats) -> Floats:
    """(labellings, filters, dimensions) where each whitened class has most and least power."""
    labellings, classes, size, _ = class_covariances.shape
    if classes == 2:  # the second class has the first one's filters, in reverse
        ends = sorted({0, min(1, size - 1), max(size - 2, 0), size - 1})
        class_covariances = class_covariances[:, :1]
    else:
        ends = sorted({0, size - 1})
    axes = np.linalg.eigh(class_covariances)[1][..., ends]
    return axes.swapaxes(2, 3).reshape(labellings, -1, size)


def _ridge_lda(train: Floats, test: Floats, averager: Floats, shares: Floats) -> Ints:
    """For features (times, labellings, trials, features) that differ between labellings."""
    means = averager @ train
    between = means.swapaxes(2, 3) @ (means * shares[..., None].astype(means.dtype))
    within = train.swapaxes(2, 3) @ train / train.shape[2] - between
    weights = np.linalg.solve(within + CSP_RIDGE * np.eye(train.shape[3]), means.swapaxes(2, 3))
    weights = weights.swapaxes(2, 3)
    offsets = 0.5 * (weights * means).sum(axis=3, keepdims=True)
    return _winner(weights @ test.swapaxes(2, 3) - offsets, shares)


def _standardised(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    mean, spread = train.mean(axis=-2, keepdims=True), train.std(axis=-2, keepdims=True)
    spread[spread == 0] = 1
    return (train - mean) / spread, (test - mean) / spread


def _class_weights(labels: Ints, classes: int) -> tuple[Floats, Floats]:
    """(labellings, classes, trials) that averages each class, and each class's share of trials."""
    member = labels[:, None] == np.arange(classes)[:, None]
    counts = member.sum(axis=2)
    return member / counts.clip(min=1)[..., None], counts / labels.shape[1]


def _winner(scores: Floats, shares: Floats) -> Ints:
    """A class that the training trials lack cannot win."""
    return np.where(shares[..., None] > 0, scores, -np.inf).argmax(axis=2)
