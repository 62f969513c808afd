"""Put both cameras on one clock: camera 1's, with the time that it lost put back."""

from dataclasses import dataclass, replace

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.stereo.rig import StereoRig
from pollex.sync.ends import Ends, loose_ends
from pollex.sync.links import Links, first_and_last
from pollex.sync.moves import find_moves
from pollex.sync.refinement import fit_cameras, ill_fitted
from pollex.sync.seams import INSIDE_S, Seam, find_seams, sort_links
from pollex.sync.view import Gap, View, past_gaps, retimed, spanning_gaps
from pollex.sync.witnesses import find_witnesses

LONGEST_PAUSES_S = 6 * 3600.0


@dataclass(frozen=True)
class Cameras:
    """Both views on camera 1's clock."""

    views: tuple[View, View]
    joins_s: Floats  # where all that ran was paused, for a time that only the EEG can tell
    uncertain_s: Floats  # (m, 2)
    offset_s: float  # camera 2's time when camera 1's is 0
    rate: float  # by how much camera 2 is faster
    method: str
    findings: tuple[Finding, ...]

    def with_gaps(self, gaps: list[Gap]) -> "Cameras":
        """Put back time that both cameras lost."""
        first, second = (view.with_gaps(gaps) for view in self.views)
        require_short(gaps, first)
        return replace(
            self,
            views=(first, second),
            joins_s=past_gaps(self.joins_s, gaps),
            uncertain_s=spanning_gaps(self.uncertain_s, gaps),
            findings=retimed(self.findings, lambda time_s: past_gaps(time_s, gaps)),
        )


def join_cameras(views: tuple[View, View], rough: Links, rig: StereoRig) -> Cameras:
    """Find the drops and pauses of each camera, then fit camera 2's clock between them."""
    moves = find_moves(views[0]), find_moves(views[1])
    links, sound = find_witnesses(views, moves, rig, rough)
    if not len(links):
        raise PollexError(
            f"{views[0].name} and {views[1].name} share no flash, and no move looks the same in "
            "both. Check that they belong to this run and that both show the marker."
        )
    kept, stretch = sort_links(views, links)
    links, sound = links[kept], sound[kept]
    linked = links[links.is_move]
    loose = moves[0].without(linked.first), moves[1].without(linked.second)
    seams = find_seams(views, loose, links, stretch, sound)
    ends = loose_ends(views, loose, links, any(not seam.at_break for seam in seams))
    return _mend(views, links, stretch, seams, ends)


def _mend(
    views: tuple[View, View], links: Links, stretch: Ints, seams: list[Seam], ends: Ends
) -> Cameras:
    gaps = [[seam.gaps[n] for seam in seams if seam.gaps[n].lost_s] for n in (0, 1)]
    require_short(gaps[0], views[0])
    lost_s = np.cumsum([(0, 0), *([gap.lost_s for gap in seam.gaps] for seam in seams)], axis=0)
    links = links.shifted(*lost_s[stretch].T)
    shifted = np.array([not seam.whole_frames for seam in seams], bool)
    piece = np.cumsum(np.r_[0, shifted])[stretch]
    fit, findings = fit_cameras(links, piece)
    # On camera 2's mended clock, in the middle of whichever camera's gap is the longer.
    centres_s = lost_s[:-1] + np.reshape(
        [g.middle_s + g.lost_s / 2 for s in seams for g in s.gaps], (-1, 2)
    )
    centres_s[:, 0] += links.offset_s[first_and_last(stretch)[1][:-1]]
    by_second = [seam.open_ended or seam.gaps[1].lost_s > 0 for seam in seams]
    cuts_s = np.where(by_second, *centres_s.T[::-1])[shifted]

    def to_first(time_s: Floats) -> Floats:
        own = np.searchsorted(cuts_s, time_s)
        return time_s - fit.offset_s(time_s - fit.offset_s(time_s - fit.offsets_s[own], own), own)

    def placed(camera: int, stretches_s: Floats) -> Floats:
        mended_s = spanning_gaps(stretches_s, gaps[camera])
        return to_first(mended_s) if camera else mended_s

    uncertain_s = [placed(0, ends.uncertain_s), ill_fitted(links, piece, fit)]
    joins_s = [past_gaps(ends.joins_s, gaps[0])]
    for seam in seams:
        doubtful_s = np.r_[placed(0, seam.doubtful_s[0]), placed(1, seam.doubtful_s[1])]
        if len(doubtful_s):  # the rests between doubtful moves may be paired wrongly, too
            uncertain_s.append(np.array([[doubtful_s.min(), doubtful_s.max()]]))
        loser = int(seam.gaps[1].lost_s > seam.gaps[0].lost_s)
        gap = seam.gaps[loser]
        where_s = placed(loser, np.array([gap.after_s - INSIDE_S, gap.before_s + INSIDE_S]))[0]
        findings += (_describe(seam, loser, views[loser], where_s, len(doubtful_s) > 0),)
        if seam.open_ended:
            joins_s.append(doubtful_s[:, 0].max(keepdims=True) + INSIDE_S)
    second = views[1].between(*ends.second_span_s).with_gaps(gaps[1]).retimed(to_first)
    return Cameras(
        views=(views[0].with_gaps(gaps[0]), second),
        joins_s=np.sort(np.concatenate(joins_s)),
        uncertain_s=np.concatenate(uncertain_s),
        offset_s=float(fit.offset_s(np.zeros(1), 0)[0]),
        rate=fit.rate,
        method=" and ".join(np.unique(np.where(links.is_move, "motion", "lamp"))),
        findings=findings + retimed(ends.findings, lambda time_s: past_gaps(time_s, gaps[0])),
    )


def _describe(seam: Seam, loser: int, view: View, where_s: Floats, doubtful: bool) -> Finding:
    lost_s = seam.gaps[loser].lost_s
    if seam.open_ended:
        kind, text = "pause", "Both cameras broke off here. Only the EEG can tell for how long."
    elif seam.at_break:
        kind, text = "pause", f"Camera {loser + 1} paused for {lost_s:.2f} s, by the other camera."
    else:
        kind = "unplaced_drop" if doubtful else "hidden_drop"
        text = (
            f"Camera {loser + 1} lost {lost_s:.2f} s ({lost_s / view.frame_s:.0f} frames) that "
            f"{view.name} does not show. The time after it is restored. "
        ) + ("The moves here have no sure time." if doubtful else "The thumb was at rest.")
    return Finding(kind, text, float(where_s[0]), float(where_s[1]))


def require_short(gaps: list[Gap], view: View) -> None:
    """A pause keeps its rows, so it cannot be of any length."""
    lost_s = sum(gap.lost_s for gap in gaps)
    if lost_s > LONGEST_PAUSES_S:
        raise PollexError(
            f"{view.name} was paused for {lost_s / 3600:.1f} h; the limit is "
            f"{LONGEST_PAUSES_S / 3600:.0f} h. Make a run of each part."
        )
