"""A loop of small kernels is one launch, with the results of the separate ones."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import module

from .recurrent_models import MODELS, STEPS

QUICK = ["lstm", "scan"]
OTHERS = [name for name in MODELS if name not in [*QUICK, "large gru"]]


def run(names, setting, times=1):
    done = module("fusion.recurrent_models", times, *names, TF_OPENCL_PERSISTENT=setting)
    return json.loads(done.stdout.splitlines()[-1])


def assert_agree(got, want):
    for name, (values, _) in got.items():
        scale = np.abs(want[name][0]).max()
        np.testing.assert_allclose(values, want[name][0], 1e-4, 1e-5 * scale, err_msg=name)


@pytest.mark.parametrize(
    "names",
    [QUICK, pytest.param(OTHERS, marks=pytest.mark.slow)],
    ids=["quick", "others"],
)
def test_loops_take_fewer_launches_than_steps_and_agree(names):
    together, apart = run(names, "always"), run(names, "0")
    assert_agree(together, apart)
    for name in names:
        assert together[name][1] < STEPS <= apart[name][1], name


@pytest.mark.slow
def test_a_large_layer_agrees():
    assert_agree(run(["large gru"], "1"), run(["large gru"], "0"))


@pytest.mark.slow
def test_eight_processes_can_share_the_device():
    names = ["wide lstm", "ctc"]
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda _: run(names, "always", times=20), range(8)))
    apart = run(names, "0")
    for outcome in outcomes:
        assert_agree(outcome, apart)
