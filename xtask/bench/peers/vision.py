"""The peers' side of `src/vision.rs`. Run alone, it prints what `vision.json` must hold."""

import contextlib
import io
import json
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from knuth import Knuth

Workloads = Iterator[tuple[str, Callable[[], object]]]
Annotations = list[dict[str, Any]]
IMAGES, CLASSES = 5000, 80
TOLERANCES = {"coco": 1e-12, "similarity": 1e-5}


def scenes() -> tuple[Annotations, Annotations]:
    """The detections and the targets."""
    below = Knuth().below

    def anywhere() -> tuple[int, list[int]]:
        label, least = below(CLASSES), 8 << below(5)
        return label, [below(384), below(224), least + below(least), least + below(least)]

    detections: Annotations = []
    truths: Annotations = []
    for image in range(IMAGES):
        targets = [anywhere() for _ in range(1 + below(14))]
        for label, box in targets:
            truth = {"id": len(truths) + 1, "image_id": image, "category_id": label, "bbox": box}
            truths.append(truth | {"area": box[2] * box[3], "iscrowd": 0})
        for _ in range(100):
            if below(4) == 0:
                label, box = targets[below(len(targets))]
                reach = 1 + min(box[2:]) // 4
                box, least = [number + below(reach) for number in box], 1 << 14
            else:
                (label, box), least = anywhere(), 0
            score = (least + below(3 << 14)) / 65536
            detections.append({"image_id": image, "category_id": label, "bbox": box, "score": score})
    return detections, truths


def coco(kinds: Callable[[], tuple[Any, Any]]) -> Callable[[], list[float]]:
    """Only the first call loads and indexes the annotations."""

    @cache
    def loaded() -> tuple[Any, Any]:
        (detections, truths), truth = scenes(), kinds()[0]()
        truth.dataset = {
            "images": [{"id": image} for image in range(IMAGES)],
            "categories": [{"id": label} for label in range(CLASSES)],
            "annotations": truths,
        }
        truth.createIndex()
        return truth, truth.loadRes(detections)

    def call() -> list[float]:
        with contextlib.redirect_stdout(io.StringIO()):
            run = kinds()[1](*loaded(), "bbox")
            run.evaluate()
            run.accumulate()
            run.summarize()
        return list(run.stats[:12])

    return call


def pycocotools() -> tuple[Any, Any]:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    return COCO, COCOeval


def faster_coco_eval() -> tuple[Any, Any]:
    from faster_coco_eval import COCO, COCOeval_faster

    return COCO, COCOeval_faster


@cache
def images() -> list[Any]:
    import torch

    at = torch.arange(16 * 3 * 512 * 512).reshape(16, 3, 512, 512)
    clean = (at % 512 * (at // 512 % 1531) // 256) % 192 + at * at % 9973 % 32
    return [(clean + at * at % 7919 % 32) / 256, clean / 256]


def similarity() -> list[float]:
    from torchmetrics.functional import image

    single = image.structural_similarity_index_measure
    multiscale = image.multiscale_structural_similarity_index_measure
    return [index(*images(), data_range=1.0).item() for index in (single, multiscale)]


def checked(name: str, compute: Callable[[], list[float]]) -> Callable[[], None]:
    expected = json.loads(Path(__file__).with_suffix(".json").read_text())[name]
    return lambda: np.testing.assert_allclose(compute(), expected, rtol=0, atol=TOLERANCES[name])


PEERS: dict[str, Callable[[], Workloads]] = {
    "pycocotools": lambda: iter([("metrics-coco", checked("coco", coco(pycocotools)))]),
    "faster-coco": lambda: iter([("metrics-coco", checked("coco", coco(faster_coco_eval)))]),
}

if __name__ == "__main__":
    print(json.dumps({"coco": coco(pycocotools)(), "similarity": similarity()}))
