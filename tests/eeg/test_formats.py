"""Each amplifier's format, written here from its description, must give back the same µV."""

import struct
from datetime import UTC, datetime

import edfio
import h5py
import mne
import numpy as np
import pytest

from pollex.eeg.read import pauses_s, read_eeg

NAMES, RATE_HZ = ["C3", "Cz", "C4"], 250
UV = np.random.default_rng(0).normal(0, 30, (3, 12 * RATE_HZ)).round()
COUNT = UV.shape[1]


def edf(path, unit=b"uV", per_uv=1.0):
    signals = [
        edfio.EdfSignal(row * per_uv, RATE_HZ, label=name, physical_dimension="unit")
        for name, row in zip(NAMES, UV, strict=True)
    ]
    edfio.Edf(signals).write(path)
    path.write_bytes(path.read_bytes().replace(b"unit    ", unit.ljust(8)))


def gdf(path, version, unit=b"", code=0, per_uv=1.0):
    old = version < 1.9
    head = bytearray(256)
    head[:8] = b"GDF %.2f" % version
    head[184:192] = struct.pack("<q", 1024 if old else 4)
    head[236:256] = struct.pack("<qIII", 12, 1, 1, 3)
    head += b"".join(name.encode().ljust(16) for name in NAMES) + bytes(3 * 80)
    head += 3 * unit.ljust(8) if old else 3 * unit.ljust(6) + struct.pack("<3H", *[code] * 3)
    head += np.repeat([-1000 * per_uv, 1000 * per_uv], 3).astype("<f8").tobytes()
    head += np.repeat([-1000, 1000], 3).astype("<i8" if old else "<f8").tobytes()
    head += bytes(3 * 80) + np.repeat([RATE_HZ, 3], 3).astype("<i4").tobytes() + bytes(3 * 32)
    records = UV.reshape(3, 12, RATE_HZ).swapaxes(0, 1).astype("<i2")
    path.write_bytes(head + records.tobytes() + (b"\1" + bytes(7)) * old)


def neuroscan(path, dtype):
    samples = UV.T.astype(dtype).tobytes()
    head = bytearray(b"Version 3.0".ljust(900, b"\0"))  # with no count of samples, as is usual
    head[370:372], head[376:378] = struct.pack("<H", 3), struct.pack("<H", RATE_HZ)
    head[886:890] = struct.pack("<i", 900 + 3 * 75 + len(samples))
    for n, name in enumerate(NAMES):
        channel = bytearray(name.encode().ljust(75, b"\0"))
        channel[19:27] = struct.pack("<2f", n, n % 2)
        channel[59:63], channel[71:75] = struct.pack("<f", 204.8), struct.pack("<f", 1)
        head += channel
    path.write_bytes(head + samples + struct.pack("<Bll", 1, 0, 0))


def ant(path):
    from antio.libeep import pyeep

    channels = pyeep.create_channel_info()
    for name in NAMES:
        pyeep.add_channel(channels, name, "ref", "uV")
    file = pyeep.write_cnt(str(path), RATE_HZ, channels, 0)
    pyeep.add_samples(file, UV.T.ravel().tolist(), 3)
    pyeep.close(file)


def egi_raw(path):
    head = struct.pack(">i6hi5hih", 4, 2006, 3, 9, 12, 0, 0, 0, RATE_HZ, 3, 1, 0, 0, COUNT, 0)
    path.write_bytes(head + UV.T.astype(">f4").tobytes())


def egi_mff(path):
    import mffpy

    writer, samples = mffpy.Writer(str(path)), mffpy.bin_writer.BinWriter(RATE_HZ)
    writer.addxml("fileInfo", recordTime=datetime(2006, 3, 9, 12, 0, 0, 1000, UTC))
    writer.add_coordinates_and_sensor_layout("HydroCel GSN 32 1.0")
    samples.add_block(np.resize(UV, (33, COUNT)).astype(np.float32))
    writer.addbin(samples)
    writer.write()


def nedf(path):
    montage = "".join(f"<Channel>{name}</Channel>" for name in NAMES)
    head = (
        "<nedf><NEDFversion>1.4</NEDFversion><NumberOfChannelsOfAccelerometer>3"
        "</NumberOfChannelsOfAccelerometer><EEGSettings><TotalNumberOfChannels>3"
        f"</TotalNumberOfChannels><EEGSamplingRate>{RATE_HZ}</EEGSamplingRate><EEGMontage>{montage}"
        f"</EEGMontage><NumberOfRecordsOfEEG>{COUNT}</NumberOfRecordsOfEEG></EEGSettings></nedf>"
    )
    counts = (UV.T * 1e-6 * 6 * 8388607 / 2.4).round().astype(">i4", order="C")
    rows = counts.view(np.uint8).reshape(COUNT, 3, 4)[..., 1:].reshape(COUNT, 9)
    blocks = np.pad(np.pad(rows, [(0, 0), (0, 4)]).reshape(-1, 5 * 13), [(0, 0), (6, 0)])
    path.write_bytes(head.encode().ljust(10240, b"\0") + blocks.tobytes())


def curry(path):
    def listed(key, rows):
        return f"\n{key} START\n{key} END\n{key} START_LIST\n{rows}\n{key} END_LIST\n"

    dates = "".join(f"Start{key} = 1\n" for key in "Month Day Hour Min Sec Millisec".split())
    head = (
        f"FileVersion = 804\nNumSamples = {COUNT}\nNumChannels = 3\nNumTrials = 1\n"
        f"SampleFreqHz = {RATE_HZ}\nSampleTimeUsec = 4000\nDataByteOrder = INTEL\n"
        f"AmplifierInfo = \nStartYear = 2006\n{dates}DEVICE_PARAMETERS START\nDataUnit = uV\n"
        f"NumChanThisGroup = 3\nDEVICE_PARAMETERS END\n{listed('IMPEDANCE_VALUES', '1 1 1')}"
    )
    labels = listed("LABELS", "\n".join(NAMES)) + listed("SENSORS", "60 0 70\n0 0 90\n-60 0 70")
    if path.suffix == ".cdt":
        path.with_suffix(".cdt.dpa").write_text(head + labels)
    else:
        path.write_text(head)
        path.with_suffix(".rs3").write_text(labels)
        path = path.with_suffix(".dat")
    UV.T.astype("<f4").tofile(path)


def eeglab_hdf5(path):
    """MATLAB's version 7.3."""
    with h5py.File(path, "w", userblock_size=512) as file:

        def put(name, value, kind):
            file[name] = value
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
            return file[name].ref

        for key, value in {"nbchan": 3, "pnts": COUNT, "trials": 1, "srate": RATE_HZ}.items():
            put(key, [[float(value)]], "double")
        put("data", UV.T, "double")
        labels = [
            [put(f"#refs#/{name}", np.array([[ord(c)] for c in name], np.uint16), "char")]
            for name in NAMES
        ]
        file.create_dataset("chanlocs/labels", data=labels, dtype=h5py.ref_dtype)
        put("event", np.zeros(2, np.uint64), "double")
        file["event"].attrs["MATLAB_empty"] = 1
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def xdf(path, lost_s=0.0):
    """A marker stream, then the EEG, whose second half comes `lost_s` late, then a photodiode."""

    def chunk(tag, content):
        return struct.pack("<BIH", 4, len(content) + 2, tag) + content

    def stream(number, kind, rate_hz, form, labels, stamps_s, samples):
        channels = "".join(
            f"<channel><label>{label}</label><unit>microvolts</unit></channel>" for label in labels
        )
        xml = (
            f"<info><name>{kind}</name><type>{kind}</type><channel_count>{len(labels)}"
            f"</channel_count><nominal_srate>{rate_hz}</nominal_srate><channel_format>{form}"
            f"</channel_format><desc><channels>{channels}</channels></desc></info>"
        )
        rows = [struct.pack("<Bd", 8, at) + x for at, x in zip(stamps_s, samples, strict=True)]
        head = struct.pack("<I", number)
        body = head + struct.pack("<BI", 4, len(rows)) + b"".join(rows)
        return chunk(2, head + xml.encode()) + chunk(3, body)

    stamps_s = 500 + np.arange(COUNT) / RATE_HZ + lost_s * (np.arange(COUNT) >= COUNT / 2)
    lamp_s = np.arange(499, 520, 0.01)
    path.write_bytes(
        b"XDF:"
        + chunk(1, b"<info><version>1.0</version></info>")
        + stream(1, "Markers", 0, "string", ["m"], [490, 502, 509 + lost_s], [b"\1\5flash"] * 3)
        + stream(2, "EEG", RATE_HZ, "float32", NAMES, stamps_s, map(bytes, UV.T.astype("<f4")))
        + stream(3, "Light", 100, "double64", ["PHOTO"], lamp_s, map(bytes, lamp_s[:, None]))
    )


FILES = {
    "uv.edf": lambda path: edf(path, b"uv"),
    "upper.edf": lambda path: edf(path, b"UV"),
    "utf8.edf": lambda path: edf(path, "µV".encode()),
    "blank.edf": lambda path: edf(path, b""),
    "blank-mv.edf": lambda path: edf(path, b"", 1e-3),
    "mv.edf": lambda path: edf(path, b"mv", 1e-3),
    "nv.edf": lambda path: edf(path, b"nV", 1e3),
    "uv-1.gdf": lambda path: gdf(path, 1.25, b"uV"),
    "micro-1.gdf": lambda path: gdf(path, 1.25, b"\xb5V"),
    "mv-1.gdf": lambda path: gdf(path, 1.25, b"mV", per_uv=1e-3),
    "coded-2.gdf": lambda path: gdf(path, 2.2, code=4275),
    "text-2.gdf": lambda path: gdf(path, 1.99, b"\xb5V"),
    "blank-2.gdf": lambda path: gdf(path, 2.2),
    "16.cnt": lambda path: neuroscan(path, "<i2"),
    "32.cnt": lambda path: neuroscan(path, "<i4"),
    "ant.cnt": ant,
    "eeg.raw": egi_raw,
    "eeg.mff": egi_mff,
    "eeg.nedf": nedf,
    "eeg.dap": curry,
    "eeg.cdt": curry,
    "eeg.set": eeglab_hdf5,
    "eeg.xdf": xdf,
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_recorded_microvolts(tmp_path, name):
    FILES[name](tmp_path / name)
    raw = read_eeg(tmp_path / name)
    assert (raw.info["sfreq"], raw.n_times, raw.info["meas_date"]) == (RATE_HZ, COUNT, None)
    np.testing.assert_allclose(1e6 * raw.get_data([2, 0], 7, 999), UV[[2, 0], 7:999], atol=0.05)
    assert bool(raw.info["description"]) == ("blank" in name)


def test_xdf_markers_and_other_streams_stay_on_their_samples_across_a_break(tmp_path):
    xdf(tmp_path / "eeg.xdf", lost_s=0.5)
    raw = read_eeg(tmp_path / "eeg.xdf")
    assert raw.ch_names == [*NAMES, "PHOTO"] and pauses_s(raw).tolist() == [6]
    events, _ = mne.events_from_annotations(raw, {"flash": 1})
    assert (events[:, 0] / RATE_HZ).tolist() == [2, 9]
    assert 1e6 * raw.get_data("PHOTO")[0, events[:, 0]] == pytest.approx([502, 509.5], abs=1e-3)
