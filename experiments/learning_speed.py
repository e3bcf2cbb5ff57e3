"""Our learner against a baseline with DeepSym's published configuration, on one log and one core.

python -m experiments.learning_speed

The baseline is timed for one epoch of each level, after a warm-up batch, and extrapolated to 300.
"""

import argparse
import resource
import time

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import nn

import deepsym
from affordance.pipeline import learn_symbolic_model
from experiments.cache import get_cached_log

EPOCH_COUNT = 300
BATCH_SIZE = 128
IMAGE_SIZE_PIXELS = 42


def build_encoder(channel_count, bit_count):
    layers = []
    for width in (32, 64, 128, 256):
        for stride in (1, 2):
            convolution = nn.Conv2d(channel_count, width, 3, stride, 1)
            layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
            channel_count = width
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channel_count, bit_count)]
    return nn.Sequential(*layers, *head)


def time_epoch(images, actions, effects, bit_count):
    """Return the CPU-seconds of one training epoch of the baseline."""
    encoder = build_encoder(images.shape[1], bit_count)
    decoder = nn.Sequential(
        nn.Linear(bit_count + actions.shape[1], 128),
        nn.ReLU(),
        nn.Linear(128, 128),
        nn.ReLU(),
        nn.Linear(128, 3),
    )
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=5e-5)

    def train_batch(batch):
        code = encoder(images[batch])
        code = code + (code.sign() - code).detach()
        optimizer.zero_grad()
        prediction = decoder(torch.cat([code, actions[batch]], dim=1))
        nn.functional.mse_loss(prediction, effects[batch]).backward()
        optimizer.step()

    train_batch(torch.arange(BATCH_SIZE))
    start = time.process_time()
    for batch in torch.randperm(len(images)).split(BATCH_SIZE):
        train_batch(batch)
    return time.process_time() - start


def extract_training_tensors(log):
    """Return three tensors with one row per action.

    They are the depth crops of its first and last argument [action, 2, height, width], its one-hot
    skill, and the displacement of its first argument in meters.
    """
    scene_indices, object_indices, skill_names = [], [], []
    for scene_index, action in enumerate(log.actions):
        if action:
            objects = log.objects[log.episode[scene_index]]
            scene_indices.append([scene_index])
            object_indices.append([objects.index(action[1]), objects.index(action[-1])])
            skill_names.append(action[0])
    before_rows = log.observations.rows[np.array(scene_indices), object_indices]
    after_rows = log.observations.rows[np.array(scene_indices) + 1, object_indices]
    columns = log.observations.columns
    effects = np.column_stack(
        [columns[axis][after_rows[:, 0]] - columns[axis][before_rows[:, 0]] for axis in "xyz"]
    )
    _, skill_indices = np.unique(skill_names, return_inverse=True)
    return (
        torch.tensor(columns["depth"][before_rows]),
        torch.eye(skill_indices.max() + 1)[skill_indices],
        torch.tensor(effects).float(),
    )


def estimate_baseline_seconds(log):
    crops, skills, effects = extract_training_tensors(log)
    crops = nn.functional.interpolate(crops, IMAGE_SIZE_PIXELS)
    half = len(crops) // 2
    unary_seconds = time_epoch(crops[:half, :1], skills[:half], effects[:half], bit_count=2)
    binary_seconds = time_epoch(crops[half:], skills[half:], effects[half:], bit_count=1)
    return EPOCH_COUNT * (unary_seconds + binary_seconds)


def time_call(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenfold", action="store_true", help="also learn from ten logs at once")
    args = parser.parse_args()
    torch.set_num_threads(1)
    threadpool_limits(1)

    log = deepsym.read_log(get_cached_log("tabletop", 0))
    symbolic_seconds = time_call(learn_symbolic_model, log, 0)
    total_seconds = time_call(deepsym.learn, log)
    print(
        f"tabletop: symbols and rules {symbolic_seconds:.1f} CPU-s, "
        f"with the world model {total_seconds:.1f} CPU-s",
        flush=True,
    )
    baseline_seconds = estimate_baseline_seconds(log)
    print(
        f"baseline, extrapolated: {baseline_seconds:.0f} CPU-s, "
        f"{baseline_seconds / symbolic_seconds:.0f} and "
        f"{baseline_seconds / total_seconds:.0f} times ours"
    )

    bars_log = deepsym.read_log(get_cached_log("bars", 0))
    cumulative_counts = np.cumsum([bool(action) for action in bars_log.actions])
    bars_log = bars_log.select(np.unique(bars_log.episode[cumulative_counts <= 3000]))
    bars_symbolic_seconds = time_call(learn_symbolic_model, bars_log, 0)
    bars_total_seconds = time_call(deepsym.learn, bars_log)
    print(
        f"bars, 3,000 from features: {bars_symbolic_seconds:.1f} CPU-s, "
        f"with the world model {bars_total_seconds:.1f} CPU-s",
        flush=True,
    )

    if args.tenfold:
        paths = [get_cached_log("tabletop", seed) for seed in range(10)]
        tenfold_seconds = time_call(deepsym.learn, paths)
        peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        print(
            f"ten times the log: {tenfold_seconds:.1f} CPU-s, "
            f"{tenfold_seconds / total_seconds:.1f} times as long; peak {peak_gigabytes:.1f} GB"
        )


if __name__ == "__main__":
    main()
