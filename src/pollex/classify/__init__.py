"""Classifiers as scikit-learn estimators.

Each is imported when first named, as scikit-learn takes a second and most jobs need none.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "GaussianBayes": "gaussian",
    "GaussianDiscriminant": "gaussian",
    "FisherDiscriminant": "fisher",
    "MinimumDistance": "prototypes",
    "SupportVectorMachine": "borrowed",
    "LeastSquares": "borrowed",
    "Perceptron": "borrowed",
    "ParzenWindow": "parzen",
    "ParzenQNN": "parzen",
    "KNearestVolume": "volumes",
    "QNearestVolume": "volumes",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
