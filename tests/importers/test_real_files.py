"""Outputs of other people's networks, as their authors saved them. Most figures are also published ones."""

import pytest


@pytest.mark.parametrize(
    ("folder", "scores", "labels", "accuracy", "ece"),
    [
        ("resnet20_cifar100", "scores.npy", "targets.npy", 0.6883, 0.10339),
        ("gpt2_agnews", "scores.npy", "targets.npy", 0.4153, 0.18439),
        ("resnet50_pneumonia", "scores.npy", "targets.npy", 0.8958, 0.07667),
        ("newsgroups", "20news_test_set_pyx.npy", "20news_test_set_original_labels.npy", 0.9234, 0.20114),
        ("imdb", "imdb_test_set_pyx.npy", "imdb_test_set_original_labels.npy", 0.8958, 0.04040),
    ],
)
def test_pairs_of_arrays(calib, shared, path, folder, scores, labels, accuracy, ece):
    folder = shared / "data" / "logits" / folder
    assert calib("import", "--logits", folder / scores, "--labels", folder / labels, "-o", path).paths
    (record,) = calib("report", path, "--format", "json").json
    assert (record["accuracy"], record["ece"]) == pytest.approx((accuracy, ece), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "bins", "accuracy", "ece"),
    [
        ("densenet40_cifar10/logits.p", 15, 0.9242, 0.05500),
        ("lenet5_cifar10/lenet-5-cifar-10.npz", 15, 0.5308, 0.10789),
        ("top1/resnet101.csv", 10, 0.7737, 0.0491),
        ("top1/snacks.csv", 10, 0.8634, 0.0244),
    ],
)
def test_files_that_hold_everything(calib, shared, name, bins, accuracy, ece):
    (record,) = calib("report", shared / "data" / "logits" / name, "--bins", bins, "--format", "json").json
    assert (record["accuracy"], record["ece"]) == pytest.approx((accuracy, ece), abs=1e-4)


def test_temperature_scaling_of_densenet(calib, shared, path):
    assert calib("import", shared / "data/logits/densenet40_cifar10/logits.p", "-o", path).paths
    raw, scaled = calib("report", path, "--methods", "raw,ts", "--format", "json").json
    assert (raw["nll"], scaled["nll"], scaled["ece"]) == pytest.approx(
        (0.430059, 0.225086, 0.00946), abs=1e-4
    )
