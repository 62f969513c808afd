from pollex.motion.results import COLUMNS
from pollex.simulate.scenario import TINY
from pollex.simulate.truth import draw_run


def test_the_truth_has_the_columns_of_trials_csv():
    of_the_recorders = ["views", "eeg_file", "trigger"]
    assert [*draw_run(TINY).trials, *of_the_recorders] == list(COLUMNS)
