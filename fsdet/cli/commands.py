"""Each command's arguments into a call, and its result onto stdout.

Imports are inside the commands: those that run no model must not wait for PyTorch.
"""

import json
import logging
from argparse import Namespace
from collections import Counter
from typing import TYPE_CHECKING, Any

from fsdet.data.loading import load_dataset
from fsdet.data.names import resolve_names
from fsdet.data.records import Dataset
from fsdet.data.selection import without_unlabelled
from fsdet.data.subsets import Purpose
from fsdet.errors import UserError
from fsdet.files import refuse_existing

if TYPE_CHECKING:
    from fsdet.api.detector import Detector

log = logging.getLogger(__name__)


def run_demo(args: Namespace) -> None:
    from fsdet.api.demo import demo
    from fsdet.report.tables import comparison_table

    scores, pictures = demo(
        args.out, args.data, args.novel, args.shots, args.boxes, args.options, **_rerun(args)
    )
    print(comparison_table(scores))
    print(f"\nPictures: {pictures}")


def run_inspect(args: Namespace) -> None:
    from fsdet.data.inspection import inspect_dataset

    inspection = inspect_dataset(_read(args, "inspect", args.boxes))
    print(json.dumps(inspection.to_json()) if args.json else inspection.to_text())


def run_train(args: Namespace) -> None:
    from fsdet.api.configuring import training_config
    from fsdet.api.training import train

    cfg = training_config(args.config_file, args.options, args.boxes)
    dataset = _read(args, "train", cfg.MODEL.BOXES)
    print(train(cfg, dataset, args.out, novel=args.novel, **_rerun(args)).name)


def run_adapt(args: Namespace) -> None:
    from fsdet.api.configuring import check_boxes, fine_tuning_config
    from fsdet.api.training import adapt
    from fsdet.checkpoint.model_file import ModelFile
    from fsdet.data.shots import draw_shots, read_shot_list

    base = ModelFile.load(args.model)
    check_boxes(base, args.boxes)
    cfg = fine_tuning_config(base, args.config_file, args.options)
    dataset = _read(args, "train", cfg.MODEL.BOXES)
    if args.shot_list:
        dataset = read_shot_list(dataset, args.shot_list, args.shots, seed=0)
    elif args.shots is not None:
        dataset = draw_shots(without_unlabelled(dataset), args.shots, args.seed or 0)
    elif args.seed is not None:
        raise UserError("--seed draws shots, so needs --shots. The training seed is the key SEED.")
    print(adapt(cfg, base, dataset, args.out, **_rerun(args)).name)


def run_eval(args: Namespace) -> None:
    from fsdet.evaluation.confusion import confusion_table
    from fsdet.evaluation.results import read_results
    from fsdet.evaluation.scoring import score
    from fsdet.report.evaluation import save_evaluation
    from fsdet.report.tables import confusion_text, scores_table

    if args.out:
        refuse_existing(args.out, args.overwrite)
    detector = _detector(args) if args.model else None
    dataset = _read(args, "eval", detector.boxes if detector else args.boxes)
    log.info("Data: %s: %d images", dataset.source, len(dataset.records))
    if detector:
        novel = resolve_names(args.novel, dataset.classes, dataset.source)
        detections = detector.detect_dataset(dataset)
        scores = detector.score(detections, dataset, args.metric, novel)
    else:
        detections = read_results(args.predictions, dataset)
        scores = score(detections, dataset, metric=args.metric, novel=args.novel)
    result, text = scores.to_json(), scores_table(scores)
    if args.confusion or args.out:
        confident = (
            detector.confident(detections) if detector else detections[detections.scores >= 0.5]
        )
        confusion = confusion_table(confident, dataset, min_score=0)
        if args.confusion:
            result["confusion"], text = (
                confusion.to_json(),
                f"{text}\n\n{confusion_text(confusion)}",
            )
        if args.out:
            save_evaluation(args.out, scores, detections, confusion)
    print(json.dumps(result) if args.json else text)


def run_predict(args: Namespace) -> None:
    from fsdet.api.predicting import predict_to

    refuse_existing(args.out, args.overwrite)
    found = predict_to(
        _detector(args), args.inputs, args.out, args.format, args.classes, args.min_score
    )
    for name, count in Counter(found.classes.tolist()).most_common():
        print(f"{name}: {count}")
    log.info("Wrote %d detections to %s", len(found), args.out)


def run_import(args: Namespace) -> None:
    from fsdet.checkpoint.importing import import_checkpoint

    refuse_existing(args.out, args.overwrite)
    import_checkpoint(args.checkpoint, args.config_file, args.classes).save(args.out)
    print(args.out)


def _read(args: Namespace, purpose: Purpose, boxes: Any) -> Dataset:
    where = {"subset": args.subset, "images": args.images}
    return load_dataset(args.data, purpose, boxes=boxes, rename=dict(args.rename), **where)


def _rerun(args: Namespace) -> dict[str, bool]:
    return {"resume": args.resume, "overwrite": args.overwrite}


def _detector(args: Namespace) -> "Detector":
    from fsdet.api.configuring import check_boxes
    from fsdet.api.detector import Detector

    detector = Detector.load(args.model, args.options)
    check_boxes(detector.file, args.boxes)
    return detector
