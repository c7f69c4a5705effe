"""Cores, GPUs and clusters that are not all there."""

import os
from concurrent.futures import wait
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from distributed import LocalCluster

from monai_ext import load_model
from monai_ext.cohort import executors
from monai_ext.errors import FatalError
from monai_ext.system import parallel
from monai_ext.system.storage import write_text


@pytest.mark.parametrize(
    ("memberships", "files", "wanted"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, [2]),
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000"}, [1]),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/a",
            {"cpu/cpu.cfs_quota_us": "300\n", "cpu/cpu.cfs_period_us": "100\n"},
            [3],
        ),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_a_quota_is_found_in_either_version_of_control_groups(memberships, files, wanted, tmp_path):
    for name, text in {"memberships": memberships, **files}.items():
        write_text(Path(name), text)
    assert parallel._quotas(tmp_path / "memberships", tmp_path) == wanted


def test_the_libraries_keep_to_a_quota(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _process: range(64), raising=False)
    monkeypatch.setattr(parallel, "_quotas", lambda: [1, 4])
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.delenv("OPENCV_FOR_THREADS_NUM")
    cv2.setNumThreads(3)
    torch.set_num_threads(3)
    list(parallel.thread_map(abs, [1]))
    assert (parallel.cores(), cv2.getNumThreads(), torch.get_num_threads()) == (1, 1, 1)


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (torch.AcceleratorError("CUDA error: an illegal memory access was encountered"), FatalError),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), FatalError),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), FatalError),
        (Exception("[ONNXRuntimeError] : 1 : FAIL : CUDA failure 700: an illegal memory access"), FatalError),
        (RuntimeError("Sizes of tensors must match"), RuntimeError),
    ],
)
def test_a_cuda_fault_is_fatal(quick_model, error, kind):
    def network(_images):
        raise error

    model = load_model(quick_model)
    model.network = network
    with pytest.raises(kind):
        model.segment(np.full((64, 64, 3), 99, np.uint8))


@pytest.mark.parametrize("workers", [0, 1])
def test_a_cluster_without_workers_fails_what_waits(workers, monkeypatch):
    monkeypatch.setattr(executors, "_SECONDS_WITHOUT_WORKERS", 0.5)
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, **settings) as cluster,
        executors.cluster_pool(cluster.scheduler_address) as pool,
    ):
        if workers:
            assert pool.executor.submit(abs, -1).result(30) == 1
            cluster.scale(0)
            cluster.sync(cluster._correct_state)
        (future,) = wait([pool.executor.submit(abs, -2)], 30).done
        with pytest.raises(FatalError, match="has had no workers"):
            future.result()
