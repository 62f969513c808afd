from pollex.motion.table import COLUMNS
from pollex.simulate.scenario import TINY
from pollex.simulate.truth import draw_run


def test_the_truth_has_the_columns_of_trials_csv():
    assert tuple(draw_run(TINY).trials) == COLUMNS
