import importlib.metadata
import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["MUJOCO_GL"] = "disable"  # dm_control.suite, the tasks' reference, would look for a display.
# Shared by the workers and the commands that they start, so that each program compiles once.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
# Most tests spend longer compiling than computing.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
if importlib.metadata.version("jaxlib").startswith("0.10."):  # Later versions have only the slower emitters.
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_use_fusion_emitters=false"
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    # With a core each, the workers' thread pools do not fight over the machine.
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})
_COMPUTE_BOUND = ("test_estimators", "test_keane_wolpin", "test_learned_scores")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def gac_run(tmp_path_factory):
    """A finished GAC run with tiny networks. Tests that write to it take a copy."""
    import jaxgac
    from tests.helpers import TINY_RUN

    return jaxgac.train(**TINY_RUN, out=tmp_path_factory.mktemp("runs") / "gac", progress=False)


@pytest.fixture(autouse=True, scope="module")
def optimize_where_it_pays(request):
    import jax

    jax.config.update("jax_disable_most_optimizations", request.path.stem not in _COMPUTE_BOUND)


@pytest.fixture(autouse=True)
def plain_logger():
    """The command line points the package's logger at a stream that pytest closes after the test."""
    yield
    logger = logging.getLogger("jaxgac")
    logger.handlers, logger.propagate = [], True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Tests that share a costly fixture go to one worker, and the others go by file.
    for item in items:
        group = "gac_run" if "gac_run" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def data_file():
    """Finds a public data file under the folder that JAXGAC_DATA names."""

    def find(name):
        if "JAXGAC_DATA" not in os.environ:
            pytest.skip(f"needs {name}: set JAXGAC_DATA to the folder of public data sets")
        return Path(os.environ["JAXGAC_DATA"]) / name

    return find
