import os
import shutil

import pytest

from tinynesy.sdk.support.cache import cached


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    monkeypatch.setenv("NESY_CACHE", str(tmp_path / "cache"))

    def make(folder):
        fetch.made += 1
        (folder / "lib").mkdir()
        (folder / "lib/model.so").write_bytes(b"model")

    def fetch():
        return cached("test", ["key"], make)

    fetch.made = 0
    return fetch


def overwrite_and_keep_the_date(path):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the file system's clock is coarse
        path.write_bytes(b"modem")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda folder: (folder / "lib/model.so").write_bytes(b""),
        lambda folder: overwrite_and_keep_the_date(folder / "lib/model.so"),
        lambda folder: shutil.rmtree(folder / "lib"),
        lambda folder: (folder / ".finished").write_bytes(b""),
        lambda folder: (folder / ".finished").write_bytes(b"[1]"),
    ],
)
def test_a_spoiled_result_is_made_again_once(fetch, spoil):
    spoil(fetch())
    assert (fetch() / "lib/model.so").read_bytes() == b"model"
    fetch()
    assert fetch.made == 2


def test_a_cache_that_was_restored_from_a_copy_is_kept(fetch, tmp_path):
    fetch()
    (tmp_path / "cache").rename(tmp_path / "saved")
    shutil.copytree(tmp_path / "saved", tmp_path / "cache", copy_function=shutil.copyfile)
    fetch()
    assert fetch.made == 1
