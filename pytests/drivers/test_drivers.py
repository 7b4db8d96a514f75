"""The product on other OpenCL implementations, each in a process of its own."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import shim
from fusion.recurrent_models import STEPS
from processes import SECONDS, TESTS, answer, command, environment, module
from shim.profiles import MACHINES, playing

pytestmark = pytest.mark.drivers

INTEL = f"{os.environ.get('INTEL_OPENCL')}/lib/libintelocl.so"
OCLGRIND = {
    "OCL_ICD_VENDORS": "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
    "OCLGRIND_DATA_RACES": 1,
    "OCLGRIND_CHECK_API": 1,
    "TF_OPENCL_EXACT_BUFFERS": 1,
}
DRIVERS = {
    "pocl": {"OCL_ICD_VENDORS": "pocl.icd"},
    "small-gpu": {"OCL_ICD_VENDORS": "pocl.icd", "SHIM_SMALL": 1, "SHIM_TYPE": "gpu"},
    "intel": {"OCL_ICD_VENDORS": INTEL},
    "intel-as-small-gpu": {
        "OCL_ICD_VENDORS": INTEL,
        "SHIM_SMALL": 1,
        "SHIM_TYPE": "gpu",
        # Its vectorizer doubles a mean that a kernel for GPUs holds across barriers.
        "CL_CONFIG_USE_VECTORIZER": False,
    },
    "rusticl": {
        "OCL_ICD_VENDORS": "libRusticlOpenCL.so.1",
        "RUSTICL_ENABLE": "llvmpipe",
        "LP_CL": 1,
    },
} | {name: playing(*gpus) for name, gpus in MACHINES.items()}
NEED_MATRIX_UNITS = {
    "attend_cooperative",
    "contract_cooperative",
    "attend_matrix",
    "contract_matrix",
    "contract_specialized",
    "pack_tf32",
    "pad_lines",
}


def settings(driver):
    return shim.settings(**{"TF_OPENCL_DEVICES": "0"} | driver)


def run_every_kernel(driver):
    done = module("drivers.every_kernel", TF_OPENCL_FUSED_ATTENTION="always", **settings(driver))
    return set(json.loads(done.stdout.splitlines()[-1]))


@pytest.mark.slow
@pytest.mark.parametrize("name", DRIVERS)
def test_every_kernel_is_right(name):
    assert {"map", "reduce", "scan"} <= run_every_kernel(DRIVERS[name])


def test_oclgrind_reports_nothing_in_any_portable_kernel(tmp_path):
    logs = [tmp_path / kind for kind in ("gpu", "cpu")]
    drivers = [settings(OCLGRIND | {"OCLGRIND_LOG": log, "SHIM_TYPE": log.name}) for log in logs]
    with ThreadPoolExecutor() as pool:
        reached = set().union(*pool.map(run_every_kernel, drivers))
    assert [log.read_text() for log in logs] == ["", ""]
    paths = (TESTS.parent / "kernels/src/templates").rglob("*.cl")
    start = r"^(?:kernel void|KERNEL|#define ATTEND .*KERNEL) (\w+)"
    templates = set(re.findall(start, "".join(map(Path.read_text, paths)), re.MULTILINE))
    assert reached >= templates - NEED_MATRIX_UNITS


@pytest.mark.slow
@pytest.mark.parametrize("name", ["own cell", "masked bidirectional"])
def test_oclgrind_reports_nothing_in_a_persistent_loop(name, tmp_path):
    driver = settings(OCLGRIND | {"OCLGRIND_LOG": tmp_path / "log", "SHIM_TYPE": "gpu"})
    done = module("fusion.recurrent_models", 1, name, TF_OPENCL_PERSISTENT="always", **driver)
    assert json.loads(done.stdout.splitlines()[-1])[name][1] < STEPS
    assert (tmp_path / "log").read_text() == ""


@pytest.mark.slow
def test_oclgrind_reports_nothing_in_a_store_that_sums(tmp_path):
    code = """
        import tensorflow as tf
        totals = tf.function(lambda x, weights: tf.reduce_sum(tf.nn.relu(x @ weights), 0))
        answer = totals(tf.ones([4096, 33]), tf.ones([33, 32])).numpy().tolist()
    """
    driver = settings(OCLGRIND | {"OCLGRIND_LOG": tmp_path / "log", "SHIM_TYPE": "gpu"})
    assert answer(code, TF_OPENCL_DUMP=tmp_path, **driver)[0] == [4096 * 33] * 32
    assert any("#define SUMS 1" in path.read_text() for path in tmp_path.glob("*.cl"))
    assert (tmp_path / "log").read_text() == ""


def test_oclgrind_catches_a_planted_overrun_only_with_exact_buffers(tmp_path):
    code = f"""{shim.PRELUDE}
import tensorflow as tf
x = tf.constant([1.0] * 8)
ctypes.c_int.in_dll(shim, "shim_offset_error").value = 16
answer = tf.exp(x).numpy().size
"""
    for exact in (0, 1):
        log = tmp_path / str(exact)
        answer(code, **settings(OCLGRIND | {"OCLGRIND_LOG": log, "TF_OPENCL_EXACT_BUFFERS": exact}))
        assert ("Invalid" in log.read_text()) == exact


def test_the_oclgrind_command_finds_the_overrun_in_a_users_kernel():
    code = """
import tensorflow as tf, tensorflow_opencl
source = "__global__ void shift(const float *x, float *y) { y[threadIdx.x] = x[threadIdx.x + 1]; }"
kernel = tensorflow_opencl.Kernel(source, name="shift", language="cuda")
x = tf.range(256.0)
print(kernel(x, outputs=[x], groups=(1,), group_size=(256,))[0].numpy()[:3])
"""
    done = subprocess.run(
        ["oclgrind", sys.executable, "-c", code],
        env=environment(TF_OPENCL_EXACT_BUFFERS=1, TF_OPENCL_DEVICES=None),
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )
    assert (done.returncode, done.stdout) == (0, "[1. 2. 3.]\n"), done.stderr
    assert done.stderr.count("Invalid read") == 1


@pytest.mark.slow
def test_randomly_damaged_clusters_neither_crash_nor_overrun(tmp_path):
    limits = {"OCLGRIND_LOG": tmp_path / "log", "TF_OPENCL_MEMORY_LIMIT_MB": 1}
    done = module("fusion.forgery", 300, **settings(OCLGRIND | limits))
    endings = json.loads(done.stdout.splitlines()[-1])
    assert endings["ran"] > 1 and endings["InvalidArgumentError"] > 150
    assert (tmp_path / "log").read_text() == ""


@pytest.mark.slow
@pytest.mark.parametrize("name", DRIVERS)
def test_the_convnet_trains(name):
    test = f"{TESTS}/acceptance/test_models.py::test_trains_as_on_the_cpu[convnet]"
    assert "1 passed" in command("-m", "pytest", "-q", test, **settings(DRIVERS[name])).stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", DRIVERS)
def test_the_parity_suite_passes(name):
    arguments = "-m", "pytest", "-q", "--tb=short", "-m", "not slow", TESTS / "parity"
    assert " passed" in command(*arguments, seconds=None, **settings(DRIVERS[name])).stdout
