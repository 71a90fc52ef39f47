"""The names that people give to columns and keys."""

import re
import unicodedata
from collections.abc import Iterable

from ..store.schema import SPLIT_NAMES, Split


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


LOGITS = _words("logit logits")
LOG_PROBABILITIES = _words("logp logprob logprobs log_prob log_probs log_probabilities log_softmax")
PROBABILITIES = _words(
    "prob probs proba probas probability probabilities softmax y_prob y_probs y_proba pred_prob pred_probs "
    "pred_proba pyx"
)
OTHER_SCORES = _words("score scores output outputs y_score y_scores p z")
# Where a file holds several, the first loses least precision.
SCORES_BY_PREFERENCE = (LOGITS, LOG_PROBABILITIES, PROBABILITIES, OTHER_SCORES)
SCORES = frozenset[str]().union(*SCORES_BY_PREFERENCE)

LABEL = _words(
    "label labels label_id label_ids target targets y y_true true true_label true_labels true_class truth "
    "ground_truth gt gt_label gold gold_label actual"
)
LESSER_LABEL = _words("class class_id class_name label_name category")  # used if there is none of the above
PREDICTED = _words(
    "pred preds predicted prediction predictions pred_label pred_labels predicted_label pred_class "
    "predicted_class y_pred y_hat"
)
CONFIDENCE = _words("conf confidence confidences max_prob")
FEATURES = _words("feature features feat feats embedding embeddings emb")
SAMPLE_ID = _words("sample_id sample_ids")
SPLIT = _words("split subset partition")
STATE, ORIGIN, KEPT = _words("state"), _words("origin"), _words("kept")
CLASS_NAMES = _words("class_names classes label_names target_names")
COUNTS = _words("counts class_counts")
ROLES = LABEL | LESSER_LABEL | PREDICTED | CONFIDENCE | SAMPLE_ID | SPLIT | STATE | ORIGIN | KEPT
MEASURES = _words("loss nll entropy margin weight weights sample_weight correct epoch fold seed timestamp")

_IDENTIFIER = re.compile(r"|unnamed_\d+|index_level_\d+|(.*_)?(ids?|idx|index|row|no|path|file|filename)")


def plain(name: str) -> str:
    """`True Label`, `trueLabel` and ` TRUE-LABEL` all give `true_label`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def among(names: Iterable[str], known: frozenset[str]) -> list[str]:
    return [name for name in names if plain(name) in known]


def is_identifier(name: str) -> bool:
    """Such as `id`, `image_path`, or what pandas calls its index."""
    return _IDENTIFIER.fullmatch(plain(name)) is not None


def is_heading(name: str) -> bool:
    return plain(name) in ROLES or plain(name) in SCORES


def without_split(name: str) -> tuple[Split | None, str]:
    """`val_logits`, `logits_val` and `val/logits` all give the validation split and `logits`."""
    words = plain(name).split("_")
    for word in words:
        if word in SPLIT_NAMES:
            return SPLIT_NAMES[word], "_".join(other for other in words if other != word)
    return None, name


def by_number(name: object) -> list[tuple[int, str]]:
    """A sort key that puts `logit_2` before `logit_10`."""
    pieces = re.split(r"([0-9]+)", str(name))
    return [(len(p.lstrip("0")), p.lstrip("0")) if i % 2 else (0, p) for i, p in enumerate(pieces)]
