"""Record a class-incremental run from a plain PyTorch loop.

    python examples/pytorch_loop.py digits.parquet
    calib report digits.parquet --methods raw,th,ts+rc

The head has all ten outputs from the start, and the classes arrive in no particular order. calib sees from
the train and validation rows when each class arrived, and leaves out the outputs of those yet to come.
"""

import sys

import torch
from sklearn.datasets import load_digits

import calib_cli as calib

ARRIVALS = [[4, 2], [7, 6], [0, 3], [5, 8], [9, 1]]
EXEMPLARS_PER_CLASS = 10


def main(path: str) -> None:
    torch.manual_seed(0)
    pixels, digits = load_digits(return_X_y=True)
    images, labels = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(digits)
    train, val, test = torch.randperm(len(labels)).tensor_split([1000, 1300])

    def of_classes(rows: torch.Tensor, classes: list[int]) -> torch.Tensor:
        return rows[torch.isin(labels[rows], torch.tensor(classes))]

    body = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU())
    head = torch.nn.Linear(64, 10)
    optimiser = torch.optim.SGD([*body.parameters(), *head.parameters()], lr=0.1)
    seen: list[int] = []
    memory = train[:0]

    with calib.Recorder(path, run={"learner": "replay", "dataset": "digits", "seed": 0}) as recorder:
        for state, new in enumerate(ARRIVALS):
            seen += new
            trained = torch.cat([memory, of_classes(train, new)])
            for _ in range(15):
                for batch in trained[torch.randperm(len(trained))].split(32):
                    optimiser.zero_grad()
                    torch.nn.functional.cross_entropy(head(body(images[batch])), labels[batch]).backward()
                    optimiser.step()
            memory = torch.cat([memory, *(of_classes(train, [digit])[:EXEMPLARS_PER_CLASS] for digit in new)])

            # What this state trained on, then the validation and test rows of every class so far.
            splits = {"train": trained, "val": of_classes(val, seen), "test": of_classes(test, seen)}
            for split, rows in splits.items():
                with torch.no_grad():
                    features = body(images[rows])
                    recorder.add(
                        state=state,
                        split=split,
                        logits=head(features),
                        labels=labels[rows],
                        features=features,
                        sample_ids=rows,
                        kept=torch.isin(rows, memory),
                    )
    print(path)


if __name__ == "__main__":
    main(sys.argv[1])
