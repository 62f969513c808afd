"""Small videos with known faults. Byte positions here are independent of the product's maps."""

import struct
from fractions import Fraction
from functools import cache

import av
import numpy as np

from pollex.video import open_video

HEIGHTS = {"pal": 576, "dvcpro": 576, "ntsc": 480}
VIDEO_BLOCKS = [7 + 16 * (k // 15) + k % 15 for k in range(135)]


def noisy_picture(seed, height=576, width=720):
    rng = np.random.default_rng(seed)
    coarse = rng.integers(30, 220, (height // 12 + 1, width // 12 + 1))
    patches = coarse.repeat(12, 0).repeat(12, 1)[:height, :width]
    return (patches + rng.integers(-6, 7, (height, width))).astype(np.uint8)


def as_frame(luma, pix_fmt="yuv420p"):
    frame = av.VideoFrame(luma.shape[1], luma.shape[0], pix_fmt)
    for number, plane in enumerate(frame.planes):
        rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)
        rows[:, : plane.width] = 128 if number else luma
    return frame


def encode_dv(pictures, kind="pal"):
    """(n, sequences, 150, 80), with no timecode and a fixed counter."""
    codec = av.VideoCodecContext.create("dvvideo", "w")
    codec.width, codec.height = 720, HEIGHTS[kind]
    codec.pix_fmt = "yuv420p" if kind == "pal" else "yuv411p"
    codec.time_base = Fraction(1001, 30000) if kind == "ntsc" else Fraction(1, 25)
    codec.options = {"flags": "+ildct"}
    coded = [bytes(codec.encode(as_frame(luma, codec.pix_fmt))[0]) for luma in pictures]
    return np.frombuffer(b"".join(coded), np.uint8).reshape(len(coded), -1, 150, 80).copy()


@cache
def _stock(kind):
    return encode_dv([noisy_picture(seed, HEIGHTS[kind]) for seed in range(7)], kind)


def tape(count, *, timecode=False, counter=False, kind="pal", first=0):
    """Frames that each differ from the one before. `first` is the number of the first."""
    numbers = first + np.arange(count)
    frames = _stock(kind)[numbers % 7]
    for frame, number in zip(frames, numbers.tolist(), strict=True):
        if timecode:
            seconds, rest = divmod(number, 30 if kind == "ntsc" else 25)
            set_timecode(frame, seconds // 3600, seconds // 60 % 60, seconds % 60, rest)
        if counter:
            frame[:, 3:, 0] = frame[:, 3:, 0] & 0xF0 | number % 12
    return frames


def bcd(*numbers):
    return [int(str(number), 16) for number in numbers]


def set_timecode(frame, hours, minutes, seconds, rest, flags=0):
    pack = [0x13, bcd(rest)[0] | flags, *bcd(seconds, minutes, hours)]
    for k in range(6):
        frame[:, 1:3, 6 + 8 * k : 11 + 8 * k] = pack


def set_video_pack(frame, pack):
    """Write one of the packs 0x60 to 0x63 where a camcorder does."""
    slot = pack[0] - 0x60
    frame[0::2, 5, 48 + 5 * slot : 53 + 5 * slot] = pack
    frame[1::2, 3, 3 + 5 * slot : 8 + 5 * slot] = pack


def set_clock(frames, times_s):
    for frame, time_s in zip(frames, np.floor(times_s).astype(int).tolist(), strict=True):
        day, second = divmod(time_s, 86400)
        set_video_pack(frame, [0x62, 0xFF, *bcd(1 + day, 1, 20)])
        set_video_pack(frame, [0x63, 0xFF, *bcd(second % 60, second // 60 % 60, second // 3600)])


def write_raw(path, frames):
    path.write_bytes(b"".join(bytes(frame) for frame in frames))
    return path


def write_muxed(path, frames, slots=None):
    """In the container that the suffix names; `slots` are the timestamps, in frames."""
    if path.suffix == ".dv":
        return write_raw(path, frames)
    with av.open(path, "w") as container:
        stream = container.add_stream("dvvideo", rate=25)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = 720, 576, "yuv420p"
        for frame, slot in zip(frames, range(len(frames)) if slots is None else slots, strict=True):
            packet = av.Packet(bytes(frame))
            packet.stream, packet.time_base = stream, Fraction(1, 25)
            packet.pts = packet.dts = int(slot)
            packet.duration, packet.is_keyframe = 1, True
            container.mux(packet)
    return path


def _chunk(tag, data):
    return tag + struct.pack("<I", len(data)) + data + b"\0" * (len(data) % 2)


def write_avi(path, frames, *, avi_type, indexed=True, riff_frames=None):
    """As capture programs do. None is an empty chunk; `riff_frames` begins an OpenDML extension."""
    kind, tag = (b"iavs", b"00__") if avi_type == 1 else (b"vids", b"00dc")
    header = struct.pack("<4s4s12xIIIII16x", kind, b"dvsd", 1, 25, 0, len(frames), 144000)
    bitmap = struct.pack("<IiiHH4sI16x", 40, 720, 576, 1, 24, b"dvsd", 144000)
    form = bytes(32) if avi_type == 1 else bitmap
    stream = _chunk(b"LIST", b"strl" + _chunk(b"strh", header) + _chunk(b"strf", form))
    main = struct.pack("<I8xII4xIIII16x", 40000, 0x10, len(frames), 1, 144000, 720, 576)
    chunks = [_chunk(tag, b"" if frame is None else bytes(frame)) for frame in frames]
    first, later = chunks[:riff_frames], chunks[riff_frames or len(chunks) :]
    body = _chunk(b"LIST", b"hdrl" + _chunk(b"avih", main) + stream)
    body += _chunk(b"JUNK", bytes(101)) + _chunk(b"LIST", b"movi" + b"".join(first))
    if indexed:
        offsets = np.cumsum([4] + [len(chunk) for chunk in first]).tolist()
        entries = zip(offsets, first, strict=False)
        body += _chunk(
            b"idx1", b"".join(tag + struct.pack("<II", 0x10, at) + c[4:8] for at, c in entries)
        )
    extension = _chunk(b"RIFF", b"AVIX" + _chunk(b"LIST", b"movi" + b"".join(later)))
    path.write_bytes(_chunk(b"RIFF", b"AVI " + body) + (extension if later else b""))
    return path


def transcode(
    path, pictures, codec, *, pix_fmt="yuv420p", order=None, ticks=None, rate=25, **options
):
    """`order` is "tff" or "bff"; `ticks` are the timestamps, in 1/1000 of a frame."""
    if codec == "libx264":  # whose AVX-512 code would give another file each time
        options["x264-params"] = "cpu-independent=1:" + options.get("x264-params", "")
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=rate, options=options)
        context = stream.codec_context
        context.height, context.width = pictures[0].shape
        context.pix_fmt, context.thread_count = pix_fmt, 1
        if ticks is not None:
            context.time_base = Fraction(1, 1000) / rate
        if order:
            context.options = {**options, "flags": "+ildct+ilme"}
            context.field_order = {"tff": 2, "bff": 3}[order]
        for number, luma in enumerate(pictures):
            frame = as_frame(luma).reformat(format=pix_fmt)
            frame = _flagged(frame, order) if order else frame
            frame.time_base = Fraction(1, 1000) / rate
            frame.pts = 1000 * number if ticks is None else int(ticks[number])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def _flagged(frame, order):
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1, 25)
    )
    graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()
    graph.push(frame)
    return graph.pull()


def decoded_by_ffmpeg(path):
    with av.open(path) as container:
        planes = [frame.planes[0] for frame in container.decode(video=0)]
    return np.array(
        [np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in planes]
    )


def timing_of(*parts):
    """After a whole pass, as tracking has it."""
    source = open_video(parts)
    for _ in source.batches():
        pass
    return source.timing()


def slots_of(timing, period_s=0.04):
    """The times of the usable frames, in frames."""
    return np.round(timing.time_s[timing.usable] / period_s, 6).tolist()


def kinds_of(timing):
    return [finding.kind for finding in timing.findings]
