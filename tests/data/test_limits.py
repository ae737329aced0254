"""Small files that declare huge arrays, and files with bytes changed at random."""

import io
import json
import struct
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyarrow import feather, parquet

from jaxgac import InputError, load_demos, load_settings
from jaxgac.data.readers import arrow
from jaxgac.training.presets import flat_settings
from scripts import fuzz


def zeros_npz(path):
    np.savez_compressed(path, observations=np.broadcast_to(np.uint8(0), (2**20, 130)))


def lying_npz(path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f4", "fortran_order": False, "shape": (10**12, 4)}
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("observations.npy", header.getvalue())


def hollow_hdf5(path):
    with h5py.File(path.with_suffix(""), "w") as file:
        file.create_dataset("observations", (10**9, 4), "f4", chunks=True)


def outward_hdf5(path):
    with h5py.File(path.with_suffix(""), "w") as file:
        file.create_dataset("observations", (4, 1), "f4", external=[(str(path.with_name(".other")), 0, 16)])


def constant_parquet(path):
    parquet.write_table(pa.table({"obs_0": pa.nulls(2**25 + 1, pa.int8())}), path.with_suffix(""))


def minari_arrow(path, column, compression=None, **space):
    (episode := path.with_suffix("") / "0").mkdir(parents=True)
    episode.with_name("metadata.json").write_text(json.dumps({"observation_space": json.dumps(space)}))
    table = pa.table({"observations": column})
    feather.write_feather(table, episode / "part-0.arrow", compression, chunksize=2**30)


def zeros_arrow(path):
    minari_arrow(path, np.zeros(2**27 + 2**23, np.uint8), "zstd")


def zeros_dictionary(path):
    minari_arrow(path, pa.DictionaryArray.from_arrays([0], np.zeros(2**27 + 2**23, np.uint8)), "zstd")


def lying_jpeg(path):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG")
    frame = file.getvalue().replace(struct.pack(">BHH", 8, 8, 8), struct.pack(">BHH", 8, 5000, 5000), 1)
    minari_arrow(path, [frame] * 100, shape=[8, 8, 3])


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (zeros_npz, "500 times its stored size"),
        (lying_npz, "Cannot read"),
        (hollow_hdf5, "would unpack to 16.0 GB"),
        (outward_hdf5, "stored in another file"),
        (constant_parquet, "500 times its stored size"),
        (zeros_arrow, "0.1 GB, which is more than 500 times"),
        (zeros_dictionary, "0.1 GB, which is more than 500 times"),
        (lying_jpeg, "its images would unpack to 10.0 GB"),
    ],
)
def test_a_file_that_declares_too_much_is_refused(tmp_path, write, message):
    write(tmp_path / "file.npz")
    with pytest.raises(InputError, match=message):
        load_demos(next(tmp_path.iterdir()))


@pytest.mark.parametrize("compression", ["lz4", "zstd", "uncompressed"])
def test_arrow_of_an_ordinary_size_is_read_whole(tmp_path, compression):
    table = pa.table({"x": np.arange(1000.0), "name": pa.array(["a", None] * 500).dictionary_encode()})
    feather.write_feather(table, tmp_path / "table", compression, chunksize=300)
    assert arrow.read_table(tmp_path / "table").equals(table)


@pytest.mark.parametrize("name", fuzz.TARGETS)
def test_a_changed_file_is_read_or_refused(name, tmp_path):
    assert fuzz.faults(name, tmp_path, range(25)) == {}


def test_an_estimate_that_lacks_a_share_is_refused(tmp_path):
    write, read = fuzz.TARGETS["estimate"]
    write(tmp_path / "fit")
    stored = json.loads((file := tmp_path / "fit" / "estimate.json").read_text())
    del stored["choice_shares"]["run"]["predicted"]
    file.write_text(json.dumps(stored))
    with pytest.raises(InputError, match="an observed and a predicted share"):
        read(tmp_path / "fit")


SETTINGS = flat_settings(load_settings())


@given(
    st.sampled_from(sorted(SETTINGS)),
    st.none() | st.text() | st.floats() | st.integers() | st.lists(st.integers()),
)
def test_a_setting_is_refused_by_name_or_has_its_type(name, value):
    try:
        taken = flat_settings(load_settings("fast", {name: value}))[name]
    except InputError as error:
        assert name in str(error)
    else:
        assert type(taken) is type(SETTINGS[name])
        assert not isinstance(taken, float) or np.isfinite(taken)
