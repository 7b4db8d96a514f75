"""Times ten shapes from real models that no kernel was tuned on, as op_speed.py times its own.

python other_shapes.py torch      --precision fp32 >peer.json
python other_shapes.py tensorflow --precision fp32 --against peer.json
"""

import argparse
import itertools
import json
import statistics
from pathlib import Path

import op_speed

# The columns are those of op_speed.py.
MATMULS = {
    "BERT-large, feed-forward": (1, 4096, 1024, 4096, False, False),
    "ViT-B, attention input": (1, 12608, 768, 2304, False, False),
    "Whisper, attention scores": (48, 1500, 64, 1500, False, True),
    "Llama 7B, decoding 16 rows": (1, 16, 4096, 11008, False, True),
}
CONVS = {
    "VGG-16": (112, 128, 128, 3, 1, False),
    "YOLOv5": (80, 128, 256, 3, 2, False),
    "Inception v3": (35, 48, 64, 5, 1, False),
    "DenseNet-121": (28, 416, 128, 1, 1, False),
    "MnasNet": (28, 120, 120, 5, 1, True),
    "ConvNeXt-B": (28, 256, 256, 7, 1, True),
}


def measure(backend: str, precision: str, calls: int) -> dict[str, dict[str, float]]:
    """Return the microseconds of each case, by group."""
    op_speed.MATMULS, op_speed.CONVS = list(MATMULS.values()), list(CONVS.values())
    make_cases = op_speed.torch_cases if backend == "torch" else op_speed.tensorflow_cases
    cases, wait = make_cases(precision)
    times: dict[str, dict[str, float]] = {}
    for group, name, call in itertools.takewhile(lambda case: case[0] != "memory", cases):
        times.setdefault(group, {})[name] = round(op_speed.microseconds(call, wait, calls), 1)
    return times


def main() -> None:
    """Print the times, or their ratios to an earlier run's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=["tensorflow", "torch"])
    parser.add_argument("--precision", choices=["fp32", "tf32", "fp16"], default="fp32")
    parser.add_argument("--calls", type=int, default=20, help="calls in a batch")
    parser.add_argument("--against", type=Path, help="the output of an earlier run")
    options = parser.parse_args()
    times = measure(options.backend, options.precision, options.calls)
    if options.against is None:
        print(json.dumps(times))
        return
    peer = json.loads(options.against.read_text())
    for group, own in times.items():
        ratios = {name: peer[group][name] / own[name] for name in own}
        for name, ratio in ratios.items():
            print(f"  {name:48} {own[name]:9.1f} us {ratio:5.2f}")
        print(f"{group} {options.precision}: {statistics.geometric_mean(ratios.values()):.2f}")


if __name__ == "__main__":
    main()
