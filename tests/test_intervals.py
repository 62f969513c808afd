import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pollex import intervals

span = st.tuples(st.integers(0, 20), st.integers(1, 6)).map(lambda s: (s[0], s[0] + s[1]))
spans = st.lists(span, max_size=5)
HALVES = np.arange(-1, 28) + 0.5


def held(given_spans, times=HALVES):
    return np.array([any(a <= t <= b for a, b in given_spans) for t in times])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(spans, spans)
def test_set_operations_agree_with_testing_every_time(a, b):
    for result, expected in [
        (intervals.union(a, b), held(a) | held(b)),
        (intervals.intersection(a, b), held(a) & held(b)),
        (intervals.difference(a, b), held(a) & ~held(b)),
        (intervals.complement(a), ~held(a)),
        (intervals.complement(a, 3, 9), ~held(a) & held([(3, 9)])),
    ]:
        assert (held(result) == expected).all()
        assert (np.diff(result.ravel()) > 0).all()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(spans, span)
def test_questions_agree_with_testing_every_time(a, asked):
    inside = held(a, np.arange(asked[0], asked[1] + 0.1, 0.5))
    assert intervals.overlaps(a, *asked) == inside.any()
    assert intervals.covers(a, *asked) == inside.all()
    assert (intervals.contains(a, np.arange(28)) == held(a, np.arange(28))).all()


def test_intervals_may_be_infinite():
    ends = [(-np.inf, 1), (2, np.inf)]
    assert intervals.complement(ends).tolist() == [[1, 2]]
    assert intervals.union(ends, [(1, 2)]).tolist() == [[-np.inf, np.inf]]
