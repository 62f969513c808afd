"""A page that reuses its drawings is the page that would be drawn anew."""

import shutil
from dataclasses import replace

from pollex.report import browser, page
from pollex.report.drawings import Drawings
from tests.report.subjects import with_run, write_report


def test_only_what_has_changed_is_drawn_again(subject, tmp_path, monkeypatch):
    kept, run = tmp_path / "drawings.json", subject.runs[0]
    first = replace(subject, drawings=Drawings(kept))
    write_report(first, tmp_path / "first")
    first.drawings.write(kept)

    table = run.trials.table.copy()
    table.loc[(table["status"] != "ok").idxmax(), "onset_s"] = 1.0
    copy = shutil.copyfile(run.videos[1][0], tmp_path / "cam2.dv")
    changed = with_run(
        subject,
        videos=[run.videos[0], [copy]],
        trials=replace(run.trials, table=table),
        timeline=replace(run.timeline, residuals=run.timeline.residuals.assign(residual_ms=1.0)),
    )

    def drawn(drawings):
        """The page, how many figures it drew, and how many close-ups of each camera."""
        figures, close_ups = [], []
        draw, decode = page._svg, browser.field_pictures
        with monkeypatch.context() as patch:
            patch.setattr(page, "_svg", lambda *given: figures.append(given) or draw(*given))
            patch.setattr(
                browser,
                "field_pictures",
                lambda *given: close_ups.append(len(given[1])) or decode(*given),
            )
            text, _ = write_report(replace(changed, drawings=drawings), tmp_path / "again")
        return text, len(figures), close_ups

    anew, figures, close_ups = drawn(Drawings(kept, "other code"))
    reused, fewer_figures, fewer_close_ups = drawn(Drawings(kept))
    assert reused == anew
    assert fewer_figures == figures - 3  # the epipolar error, and the classifiers' two
    assert 0 < fewer_close_ups[0] <= 2 < close_ups[0]
    assert fewer_close_ups[1] == close_ups[1]
