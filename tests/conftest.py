import re
from contextlib import chdir, contextmanager
from importlib.util import find_spec

import cv2
import pytest
from helpers import BUNDLES, redescribed, shortened_check, train
from hypothesis import settings

from monai_ext.datasets.demo import write_synthetic_set
from monai_ext.errors import user_error_in

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

# Where they have no wheels, the tests that import them are skipped.
ABSENT = {name for name in ("torch", "monai", "ignite", "mlflow", "onnxruntime", "highdicom") if not find_spec(name)}
if "torch" not in ABSENT:
    import torch


def _skip_if_absent(report):
    missing = re.findall(r"^E +ModuleNotFoundError: No module named '(\w+)", report.longreprtext, re.MULTILINE)
    if report.failed and missing and missing[-1] in ABSENT:
        report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"{missing[-1]} is not installed")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _skip_if_absent((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _skip_if_absent((yield))


@pytest.fixture(scope="session", autouse=True)
def tracking_uri(tmp_path_factory):
    """One store for the whole session, since creating one takes seconds. One thread, since tests run side by side."""
    cv2.setNumThreads(1)
    if "torch" not in ABSENT:
        torch.set_num_threads(1)
    uri = f"sqlite:///{tmp_path_factory.mktemp('mlflow') / 'mlflow.db'}"
    with pytest.MonkeyPatch.context() as patch, chdir(tmp_path_factory.mktemp("cwd")):
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        patch.setenv("OMP_NUM_THREADS", "1")
        patch.setenv("OPENCV_FOR_THREADS_NUM", "1")
        yield uri


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if "torch" not in ABSENT:
        torch.manual_seed(0)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    return write_synthetic_set(tmp_path_factory.mktemp("data") / "eyes", train=6, test=3, size=160)


@pytest.fixture(scope="session")
def trained(data, tmp_path_factory, tracking_uri):
    """A small DBFU-Net that has learnt something. Tests must not change it."""
    return train(data, tmp_path_factory.mktemp("trained") / "run", steps=250, learning_rate=0.02)


@pytest.fixture(scope="session")
def quick_model(tmp_path_factory):
    """The shipped network in a small working frame."""
    steps = [{"step": "field_of_view"}, {"step": "working_frame", "diameter": 320}, {"step": "standardise"}]
    target = tmp_path_factory.mktemp("quick") / "model.onnx"
    return redescribed(BUNDLES / "fundus_vessels/models/model.onnx", target, preprocessing=steps)


@pytest.fixture
def short_check():
    with shortened_check():
        yield


@pytest.fixture
def refuses():
    """Like ``pytest.raises`` for a ``UserError``, however deep MONAI has wrapped it."""

    @contextmanager
    def check(pattern):
        with pytest.raises(Exception) as raised:
            yield
        if (error := user_error_in(raised.value)) is None:
            raise raised.value
        assert re.search(pattern, str(error)), str(error)

    return check
