"""Small files that declare huge arrays, and files with bytes changed at random."""

import io
import zipfile

import h5py
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from jaxgac import InputError, load_demos, load_settings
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


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (zeros_npz, "500 times its stored size"),
        (lying_npz, "Cannot read"),
        (hollow_hdf5, "would unpack to 16.0 GB"),
        (outward_hdf5, "stored in another file"),
        (constant_parquet, "500 times its stored size"),
    ],
)
def test_a_file_that_declares_too_much_is_refused(tmp_path, write, message):
    write(tmp_path / "file.npz")
    with pytest.raises(InputError, match=message):
        load_demos(next(tmp_path.iterdir()))


@pytest.mark.parametrize("name", fuzz.TARGETS)
def test_a_changed_file_is_read_or_refused(name, tmp_path):
    assert fuzz.faults(name, tmp_path, range(25)) == {}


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
