"""An ablation of the effect-trained bottleneck: `tabletop`'s categories from three kinds of code.

python -m experiments.bottleneck --seeds 3

The baselines use the same image encoder, about as many images, and as many codes as our model.
"""

import argparse
from functools import partial

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import nn

import deepsym
from affordance.predicates.bottleneck.image_encoder import (
    EMBEDDING_SIZE,
    IMAGE_SIZE_PIXELS,
    ImageEncoder,
    preprocess_images,
)
from experiments.cache import get_cached_log
from experiments.learning_speed import extract_training_tensors
from experiments.worlds import compute_category_accuracy, compute_learned_codes

STEP_COUNT = 500
BATCH_SIZE = 128


def train_encoder(images, conditions, targets, code_size, is_binary):
    """Return an encoder whose code, with `conditions`, lets a small decoder predict `targets`."""
    encoder = nn.Sequential(ImageEncoder(images.shape[1]), nn.Linear(EMBEDDING_SIZE + 1, code_size))
    decoder = nn.Sequential(
        nn.Linear(code_size + conditions.shape[1], 128), nn.ReLU(), nn.Linear(128, targets.shape[1])
    )
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=3e-3)
    for _ in range(STEP_COUNT):
        batch = torch.randint(len(images), (BATCH_SIZE,))
        code = encoder(images[batch]).tanh()
        code = code + (code.sign() - code).detach() * is_binary
        optimizer.zero_grad()
        prediction = decoder(torch.cat([code, conditions[batch]], dim=1))
        nn.functional.mse_loss(prediction, targets[batch]).backward()
        optimizer.step()
    return lambda crops: encoder.eval()(crops).tanh().detach().numpy()


def train_baselines(log, bit_count, seed):
    """Return, by name, functions that map a scene to a discrete code for each object."""
    crops, skills, effects = extract_training_tensors(log)
    mean, std = float(crops.mean()), float(crops.std())

    def preprocess_depths(depths):
        pixels = np.array(depths, np.float32).reshape(len(depths), -1)
        return preprocess_images(pixels, (IMAGE_SIZE_PIXELS, IMAGE_SIZE_PIXELS), mean, std)

    def compute_codes(encode, quantize, scene):
        scene_images = preprocess_depths([scene[name]["depth"] for name in scene])
        return dict(zip(scene, quantize(encode(scene_images)), strict=True))

    def binarize_codes(codes):
        return map(tuple, codes > 0)

    torch.manual_seed(seed)
    images = preprocess_depths(crops[:, 0].numpy())
    pixels = images[:, 0].flatten(1)
    autoencoder = train_encoder(images, skills[:, :0], pixels, bit_count, is_binary=True)
    scaled_effects = effects / effects.std(dim=0)
    effect_encoder = train_encoder(images, skills, scaled_effects, EMBEDDING_SIZE, is_binary=False)
    clusters = KMeans(2**bit_count, n_init=5, random_state=seed).fit(effect_encoder(images))
    return {
        "binary autoencoder": partial(compute_codes, autoencoder, binarize_codes),
        "clustered continuous code": partial(compute_codes, effect_encoder, clusters.predict),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    environment = deepsym.open_robot("tabletop")
    for seed in range(args.seeds):
        log = deepsym.read_log(get_cached_log("tabletop", seed))
        model = deepsym.learn(log, seed)
        predicates = model.symbolic_model.abstraction.linear_predicates
        bit_count = sum(predicate.arity == 1 for predicate in predicates)
        encoders = {
            "effect bottleneck": partial(compute_learned_codes, model),
            **train_baselines(log, bit_count, seed),
        }
        scores = ", ".join(
            f"{name} {compute_category_accuracy(encoder, environment):.1%}"
            for name, encoder in encoders.items()
        )
        print(f"seed {seed}, {bit_count} bits: {scores}", flush=True)


if __name__ == "__main__":
    main()
