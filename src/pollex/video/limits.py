"""How large a video may be. Each limit lies well above real use."""

from pathlib import Path

from pollex.errors import PollexError

MAX_FRAMES = 1_000_000  # 11 hours of PAL
MAX_SIDE_PX = 4096
MAX_DURATION_S = 12 * 3600


def check_frame_count(path: Path, frame_count: int) -> None:
    if frame_count > MAX_FRAMES:
        raise PollexError(
            f"{path.name} holds more than {MAX_FRAMES:,} frames, the limit. "
            "Cut the recording into runs."
        )


def check_duration(name: str, duration_s: float) -> None:
    if duration_s > MAX_DURATION_S:
        raise PollexError(
            f"{name} spans {duration_s / 3600:.1f} hours, and the limit is "
            f"{MAX_DURATION_S // 3600}. Cut the recording into runs."
        )


def check_size(path: Path, size_px: tuple[int, int]) -> None:
    if max(size_px) > MAX_SIDE_PX:
        raise PollexError(
            f"{path.name} has pictures of {size_px[0]}×{size_px[1]} pixels, and the limit is "
            f"{MAX_SIDE_PX} on each side. Crop or scale the video."
        )
