"""The peers' side of `src/sentences.rs`. Run alone, it prints what `sentences.json` must hold."""

import json
import math
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from statistics import fmean

from knuth import Knuth

Workloads = Iterator[tuple[str, Callable[[], object]]]


@cache
def corpus() -> tuple[list[str], list[str]]:
    below = Knuth().below
    words = ["".join(chr(97 + below(26)) for _ in range(2 + below(7))) for _ in range(4096)]

    def word() -> str:
        return words[below(1 << below(13))]

    predictions, references = [], []
    for _ in range(3000):
        reference = [word() for _ in range(10 + below(31))]
        prediction = [word() if below(4) == 0 else kept for kept in reference if below(10) > 0]
        predictions.append(" ".join(prediction).capitalize() + ".")
        references.append(" ".join(reference).capitalize() + ".")
    return predictions, references


def chrf() -> float:
    from sacrebleu.metrics import CHRF

    predictions, references = corpus()
    return CHRF().corpus_score(predictions, [references]).score / 100


def rouge() -> float:
    from rouge_score.rouge_scorer import RougeScorer

    scorer = RougeScorer(["rougeL"])
    return fmean(scorer.score(truth, text)["rougeL"].fmeasure for text, truth in zip(*corpus()))


def checked(*scores: Callable[[], float]) -> Callable[[], None]:
    expected = json.loads(Path(__file__).with_suffix(".json").read_text())

    def call() -> None:
        for score in scores:
            value = score()
            assert math.isclose(value, expected[score.__name__], rel_tol=1e-12), value

    return call


PEERS: dict[str, Callable[[], Workloads]] = {
    "sacrebleu+rouge": lambda: iter([("metrics-text", checked(chrf, rouge))]),
    "sacrebleu": lambda: iter([("metrics-chrf", checked(chrf))]),
    "rouge-score": lambda: iter([("metrics-rouge", checked(rouge))]),
}

if __name__ == "__main__":
    print(json.dumps({"chrf": chrf(), "rouge": rouge()}))
