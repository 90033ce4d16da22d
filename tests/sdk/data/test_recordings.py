import numpy as np
import pytest
from scipy.io import wavfile

from tests.support.front_ends import IMU, MICROPHONE, write_project
from tinynesy import InputError, load_stack, read_features
from tinynesy.sdk.data.samples import read_samples

pytestmark = pytest.mark.filterwarnings("error")
SIGNAL = np.arange(40).reshape(20, 2) / 8
WINDOWS = np.array([SIGNAL[start : start + 8].ravel() for start in (0, 4, 8, 12)])
LABELS = ["idle"] * 9 + ["walk"] * 11
SOUND = np.random.default_rng(0).integers(-128, 128, 700, dtype=np.int16) * 256


@pytest.fixture(scope="module")
def imu(tmp_path_factory):
    return load_stack(write_project(tmp_path_factory.mktemp("imu"), IMU))


@pytest.fixture(scope="module")
def microphone(tmp_path_factory):
    return load_stack(write_project(tmp_path_factory.mktemp("microphone"), MICROPHONE))


def table(path, separator=",", **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def recording(path, **columns):
    return table(path, **{"ay": SIGNAL[:, 1], "ax": SIGNAL[:, 0]} | columns)


def windows(stack, path, limit=None):
    return read_samples(stack, path, limit).records["front_ends"]["net"]["samples"]


def test_a_table_of_samples_is_cut_into_steps_with_their_commonest_labels(imu, tmp_path):
    path = recording(tmp_path / "a.csv", Label=LABELS)
    samples = read_samples(imu, path)
    assert (windows(imu, path) == WINDOWS).all()
    assert samples.labels.tolist() == [0, 0, 1, 1]
    assert samples.records["front_ends"]["net"]["overlaps"].tolist() == [0, 1, 1, 1]
    assert (windows(imu, path, limit=3) == WINDOWS[:3]).all()
    features = read_features(IMU, path)
    assert (features.values.reshape(4, -1) == WINDOWS).all()
    assert features.labels.tolist() == ["idle", "idle", "walk", "walk"]


def test_a_step_has_the_outside_inputs_of_its_last_sample(tmp_path):
    stack = load_stack(write_project(tmp_path, IMU, "worn:0.5."))
    samples = read_samples(stack, recording(tmp_path / "a.csv", worn=np.arange(20) == 11))
    assert samples.records["inputs"].ravel().tolist() == [0, 1, 0, 0]


def test_every_way_of_saving_a_recording_gives_the_same_steps(imu, tmp_path):
    np.savez(tmp_path / "whole.npz", signal=SIGNAL)
    np.savez(tmp_path / "channels.npz", ax=SIGNAL[:, 0], AY=SIGNAL[:, 1], t=np.arange(20) / 50)
    np.savez(tmp_path / "named.npz", monday=SIGNAL)
    np.savez(tmp_path / "cut.npz", signal=WINDOWS.reshape(4, 8, 2))
    np.save(tmp_path / "plain.npy", SIGNAL)
    np.savetxt(tmp_path / "headerless.csv", SIGNAL, delimiter=",")
    commas = [[f"{value:.3f}".replace(".", ",") for value in column] for column in SIGNAL.T]
    table(tmp_path / "german.csv", ";", ax=commas[0], ay=commas[1])
    for path in tmp_path.iterdir():
        assert (windows(imu, path) == WINDOWS).all(), path.name


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"t": np.arange(20) / 100}, "a sample rate of 100 Hz, and the front end takes 50 Hz"),
        ({"t": np.delete(np.arange(21), 12) * 20}, "a.csv:14: t: the recording has a gap: 40 ms"),
        ({"t": np.arange(20) % 10 * 20}, "a.csv:12: t: the time goes back, from 180 to 0"),
        ({"ax": [1, 2, "", *range(17)]}, "a.csv:4: ax: the recording has a gap"),
        ({"ax": [1, 2, "nan", *range(17)]}, "a.csv:4: ax: the recording has a gap"),
        ({"ax": [1, "ovf", *range(18)]}, "a.csv:3: ax: 'ovf' is not a number"),
        ({"ax": ['"1,250"'] * 20}, "'1,250' is not a number, or not clearly which"),
    ],
)
def test_a_faulty_recording_is_refused_with_its_line(imu, tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read_samples(imu, recording(tmp_path / "a.csv", **columns))


def test_a_missing_channel_is_named(imu, tmp_path):
    with pytest.raises(InputError, match="has no column for the channel 'ay'"):
        read_samples(imu, table(tmp_path / "a.csv", ax=range(9), az=range(9)))
    np.savez(tmp_path / "a.npz", signal=np.zeros((20, 3)))
    with pytest.raises(InputError, match="has 3 channels, and the front end takes 2"):
        read_samples(imu, tmp_path / "a.npz")


def test_no_window_spans_two_sequences_and_a_gap_may_lie_between_them(imu, tmp_path):
    times = np.arange(20) * 20 + 500 * (np.arange(20) >= 12)
    path = recording(tmp_path / "a.csv", sequence=["b"] * 12 + ["a"] * 8, ms=times)
    assert (windows(imu, path) == WINDOWS[[0, 1, 3]]).all()
    assert list(read_samples(imu, path).starts) == [0, 2]


def test_a_recording_in_a_folder_keeps_its_own_sequences(imu, tmp_path):
    (tmp_path / "all").mkdir()
    for name in "ab":
        recording(tmp_path / f"all/{name}.csv", sequence=[1] * 12 + [2] * 8)
    alone = read_samples(imu, tmp_path / "all/a.csv")
    later = tuple(start + len(alone.records) for start in alone.starts)
    assert len(later) == 2
    assert read_samples(imu, tmp_path / "all").starts == alone.starts + later


def test_each_file_of_a_folder_is_a_sequence_with_its_subfolders_label(imu, tmp_path):
    recording(tmp_path / "run/1.csv")
    recording(tmp_path / "idle/2.csv")
    table(tmp_path / "idle/3.csv", ax=range(5), ay=range(5))
    samples = read_samples(imu, tmp_path)
    assert "3.csv:2: ax: this recording is left out, since its 5 samples" in str(*samples.notices)
    assert (samples.labels.tolist(), list(samples.starts)) == ([2] * 4 + [0] * 4, [0, 4])


def test_a_row_that_names_a_sound_is_one_step_whatever_its_length(microphone, tmp_path):
    wavfile.write(tmp_path / "short.wav", 8000, SOUND[:150])
    wavfile.write(tmp_path / "long.wav", 8000, np.pad(SOUND[:400], (333, 99)))
    path = table(tmp_path / "a.csv", Audio=["short.wav", "long.wav"], label=["run", "idle"])
    samples = read_samples(microphone, path)
    assert "long.wav is longer than a window of 0.05 s" in samples.notices[0].message
    stored = samples.records["front_ends"]["net"]
    assert (stored["samples"] == [np.pad(SOUND[:150], (0, 250)), SOUND[:400]]).all()
    assert (samples.labels.tolist(), stored["overlaps"].tolist()) == ([2, 0], [0, 0])
