"""Classifiers as scikit-learn estimators.

Each is imported when first named, as scikit-learn takes a second and most jobs need none.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pollex.classify.gaussian import GaussianBayes, GaussianDiscriminant
    from pollex.classify.linear import (
        FisherDiscriminant,
        LeastSquares,
        MinimumDistance,
        Perceptron,
        SupportVectorMachine,
    )
    from pollex.classify.nonparametric import (
        KNearestVolume,
        ParzenQNN,
        ParzenWindow,
        QNearestVolume,
    )

__all__ = [
    "FisherDiscriminant",
    "GaussianBayes",
    "GaussianDiscriminant",
    "KNearestVolume",
    "LeastSquares",
    "MinimumDistance",
    "ParzenQNN",
    "ParzenWindow",
    "Perceptron",
    "QNearestVolume",
    "SupportVectorMachine",
]
_MODULES = ("gaussian", "nonparametric", "linear")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
