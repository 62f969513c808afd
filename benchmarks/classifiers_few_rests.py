"""How the pipeline's model treats new rests after training on few, and what comparing costs.

Simulated: rests land with an SD of 1.2 mm on each axis, and their fields sway by 0.4 mm.
"""

from importlib import import_module
from time import process_time

import numpy as np

from pollex.classify.compare import compare_methods
from pollex.classify.examples import UNDECIDED, Examples
from pollex.classify.model import train_model
from pollex.config.classifier import ClassifierSettings

CORNERS = np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.75**0.5, 0]])
LANDING_MM, SWAY_MM = 1.2, 0.4
SUBJECTS, NEW_RESTS = 200, 300
RNG = np.random.default_rng(0)


def simulate_rests(count: int, apart_mm: float, fields: int) -> Examples:
    rests = np.repeat(np.arange(count), fields)
    places_mm = apart_mm * CORNERS[np.arange(count) % 3] + RNG.normal(0, LANDING_MM, (count, 3))
    points = places_mm[rests] + RNG.normal(0, SWAY_MM, (len(rests), 3))
    return Examples(points, np.eye(3)[rests % 3], rests, tuple("ABC"), labelled=True)


def shares_for_one_subject(apart_mm: float, trained: int) -> list[float]:
    model = train_model(simulate_rests(3 * trained, apart_mm, 20), ClassifierSettings())
    new = simulate_rests(NEW_RESTS, apart_mm, 1)
    found, doubted = model.assign(new.points), model.confidence(new.points) < 0.5
    half_way_mm = apart_mm * CORNERS[1] / 2 + RNG.normal(0, SWAY_MM, (50, 3))
    outcomes = [
        found == UNDECIDED,
        (found != new.targets) & (found != UNDECIDED),
        doubted,
        model.confidence(half_way_mm) < 0.5,
    ]
    return [outcome.mean() for outcome in outcomes]


def main() -> None:
    print("apart_mm  rests  no label     wrong   doubted  half-way doubted")
    for apart_mm in (30, 16, 10):
        for trained in (1, 10):
            subjects = [shares_for_one_subject(apart_mm, trained) for _ in range(SUBJECTS)]
            shares = "".join(f"{share:10.3%}" for share in np.mean(subjects, axis=0))
            print(f"{apart_mm:8}{trained:7}{shares}")
    start = process_time()
    import_module("pollex.classify.linear")
    print(f"Importing scikit-learn: {process_time() - start:.1f} s of CPU")
    examples, start = simulate_rests(400, 30, 250), process_time()
    compare_methods(examples, ClassifierSettings())
    print(f"Comparing all methods on 100,000 fields: {process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    main()
