"""Put both cameras on one clock: camera 1's, with the time that it lost put back."""

from dataclasses import dataclass, replace

import numpy as np

from pollex.arrays import Floats, Ints
from pollex.errors import PollexError
from pollex.findings import Finding
from pollex.geometry.rig import StereoRig
from pollex.sync.ends import Ends, loose_ends
from pollex.sync.fitting import ClockFit
from pollex.sync.links import Links, first_and_last
from pollex.sync.moves import find_moves
from pollex.sync.refinement import fit_cameras, ill_fitted
from pollex.sync.seams import INSIDE_S, Seam, find_seams
from pollex.sync.stretches import sort_links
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


@dataclass(frozen=True)
class _Mended:
    """Maps each file's own time to camera 1's true one."""

    gaps: tuple[list[Gap], list[Gap]]
    fit: ClockFit
    cuts_s: Floats  # between the fit's pieces, on camera 2's clock with its gaps put back

    def to_first(self, time_s: Floats) -> Floats:
        piece = np.searchsorted(self.cuts_s, time_s)
        first_s = time_s - self.fit.offsets_s[piece]
        for _ in range(2):  # the fit is a function of camera 1's time
            first_s = time_s - self.fit.offset_s(first_s, piece)
        return first_s

    def placed(self, camera: int, stretches_s: Floats) -> Floats:
        mended_s = spanning_gaps(stretches_s, self.gaps[camera])
        return self.to_first(mended_s) if camera else mended_s


def _mend(
    views: tuple[View, View], links: Links, stretch: Ints, seams: list[Seam], ends: Ends
) -> Cameras:
    first, second = ([seam.gaps[n] for seam in seams if seam.gaps[n].lost_s] for n in (0, 1))
    require_short(first, views[0])
    lost_s = np.cumsum([(0, 0), *([gap.lost_s for gap in seam.gaps] for seam in seams)], axis=0)
    links = links.shifted(*lost_s[stretch].T)
    # A drop of whole frames leaves the clocks in phase; anything else begins a new piece.
    new_piece = np.array([not seam.whole_frames for seam in seams], bool)
    piece = np.cumsum(np.r_[0, new_piece])[stretch]
    fit, findings = fit_cameras(links, piece)
    offsets_s = links.offset_s[first_and_last(stretch)[1]]
    cuts_s = np.array([_cut_s(seam, lost_s[n], offsets_s[n]) for n, seam in enumerate(seams)])
    mended = _Mended((first, second), fit, cuts_s[new_piece])

    uncertain_s = [mended.placed(0, ends.uncertain_s), ill_fitted(links, piece, fit)]
    joins_s = list(past_gaps(ends.joins_s, first))
    for seam in seams:
        doubtful_s = np.concatenate([mended.placed(n, seam.doubtful_s[n]) for n in (0, 1)])
        if len(doubtful_s):  # the rests between doubtful moves may be paired wrongly, too
            uncertain_s.append(np.array([[doubtful_s.min(), doubtful_s.max()]]))
        if seam.open_ended:
            joins_s.append(doubtful_s[:, 0].max() + INSIDE_S)
        findings += (_describe(seam, views, mended, len(doubtful_s) > 0),)
    other = views[1].between(*ends.second_span_s).with_gaps(second).retimed(mended.to_first)
    return Cameras(
        views=(views[0].with_gaps(first), other),
        joins_s=np.sort(joins_s),
        uncertain_s=np.concatenate(uncertain_s),
        offset_s=float(fit.offset_s(np.zeros(1), 0)[0]),
        rate=fit.rate,
        method=" and ".join(np.unique(np.where(links.is_move, "motion", "lamp"))),
        findings=findings + retimed(ends.findings, lambda time_s: past_gaps(time_s, first)),
    )


def _cut_s(seam: Seam, lost_before_s: Floats, offset_s: float) -> float:
    """The middle of a seam's gap on camera 2's mended clock, where no fields are paired."""
    camera = int(seam.open_ended or seam.gaps[1].lost_s > 0)
    gap = seam.gaps[camera]
    return lost_before_s[camera] + gap.middle_s + gap.lost_s / 2 + (0 if camera else offset_s)


def _describe(seam: Seam, views: tuple[View, View], mended: _Mended, doubtful: bool) -> Finding:
    loser = seam.camera
    view, gap, lost_s = views[loser], seam.gaps[loser], seam.gaps[loser].lost_s
    (where_s,) = mended.placed(loser, np.array([gap.after_s - INSIDE_S, gap.before_s + INSIDE_S]))
    if seam.open_ended:
        kind, text = "pause", "Both cameras broke off here. Only the EEG can tell for how long."
    elif lost_s < 0:
        kind = "padded_frames"
        text = f"By the other camera, {view.name} made up {-lost_s:.2f} s here: taken out."
        where_s = where_s[[0, 0]]
    elif seam.at_break:
        kind, text = "pause", f"Camera {loser + 1} paused for {lost_s:.2f} s, by the other camera."
    else:
        kind = "unplaced_drop" if doubtful else "hidden_drop"
        text = (
            f"Camera {loser + 1} lost {lost_s:.2f} s that "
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
