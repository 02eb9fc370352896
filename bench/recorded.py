"""Figures of the peers, for when there is no time to make their results again.

Errors are on the whole evaluation set, with default settings: in OpenVINO for an `-ir` recipe, which quantizes
OpenVINO's own form of the model, and otherwise in ONNX Runtime. Recipes that are far from a model's best are left out.
"""

from bench.score import noise_share

ORIGIN = "ONNX Runtime 1.32.0, NNCF 3.4.0 and OpenVINO 2026.5.1, on two cores of an AMD Zen 3 (AVX2, no VNNI)"

STATIC_ERRORS = {
    "resnet18": {"nncf": 0.0147},
    "resnet50": {"nncf": 0.038, "nncf-ir": 0.049},
    "efficientnet": {"ort-static-7bit": 0.026, "nncf": 0.041},
    "vit": {"nncf-transformer": 0.089},
    "ocr": {"nncf-ir": noise_share(25.1), "nncf": noise_share(24.1)},
    "magika": {"nncf": 4.85},
    "minilm": {"nncf-transformer": noise_share(22.3), "nncf-transformer-ir": noise_share(20.1)},
    "distilbert": {"nncf-transformer-ir": 0.0034, "nncf-transformer": 0.0050},
    "distilgpt2": {"nncf-transformer": 0.069},
}

DYNAMIC_ERRORS = {
    "vit": {"ort-dynamic": 0.0072},
    "magika": {"ort-dynamic": 0.0006},
    "minilm": {"ort-dynamic": noise_share(16.8)},
    "distilbert": {"ort-dynamic-7bit": 0.016},
    "distilgpt2": {"ort-dynamic": 0.349},
}

# On the ONNX model: the recipe, its seconds, and its peak MiB.
NNCF_JOBS = {
    "resnet18": ("nncf", 17, 940),
    "resnet50": ("nncf", 50, 1540),
    "efficientnet": ("nncf", 17, 760),
    "vit": ("nncf-transformer", 102, 4060),
    "ocr": ("nncf", 9, 660),
    "magika": ("nncf", 5, 410),
    "minilm": ("nncf-transformer", 40, 1270),
    "distilbert": ("nncf-transformer", 92, 2980),
    "distilgpt2": ("nncf-transformer", 140, 5140),
}

# Those of ONNX Runtime's recipes that can be its fastest. The others differ only in their scales, or are slower.
FASTEST_RECIPES = {
    "resnet18": ["ort-static"],
    "resnet50": ["ort-static"],
    "efficientnet": ["ort-static"],
    "vit": ["ort-products", "ort-dynamic"],
    "ocr": ["ort-static", "ort-products"],
    "magika": ["ort-dynamic"],  # The static ones fail on it.
    "minilm": ["ort-products", "ort-dynamic"],
    "distilbert": ["ort-products", "ort-dynamic"],
    "distilgpt2": ["ort-products", "ort-dynamic"],
}
