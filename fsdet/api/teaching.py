"""`best`: teach a dense head, and add it to a model that otherwise stays as it was."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

from fvcore.common.config import CfgNode

from fsdet import workers
from fsdet.adapt.checks import check_labels
from fsdet.adapt.recipe import Taught, Teacher
from fsdet.api.configuring import prediction_config
from fsdet.api.run_identity import data_fingerprint, history_step, run_identity
from fsdet.api.running import finished_model, note_band_count, run_in_folder
from fsdet.checkpoint.dense_weights import LoadedEncoder, load_encoder
from fsdet.checkpoint.grafting import graft, is_dense, split_heads
from fsdet.checkpoint.model_file import DENSE, ModelFile, set_classes
from fsdet.config.defaults import has_rcnn
from fsdet.config.heads import is_encoder_rounded
from fsdet.config.loading import read_layers
from fsdet.data.georeference import read_georeference
from fsdet.data.image_checks import check_images
from fsdet.data.names import class_key, resolve_names
from fsdet.data.records import Dataset
from fsdet.data.remembering import remembering
from fsdet.data.selection import class_counts
from fsdet.data.shots import read_shot_list
from fsdet.data.spelling import rename_classes
from fsdet.data.zooms import Zoom
from fsdet.engine import run_folder
from fsdet.engine.metrics import MetricsLog, is_logged
from fsdet.errors import UserError
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)

EncoderSource = Callable[[CfgNode, ModelFile | None], LoadedEncoder]


@dataclass
class Memory:
    """What a run of `best` leaves for the next in the same process."""

    images: Path | None = None  # where arrays are saved, so that each keeps its name
    encoder: LoadedEncoder | None = None
    teacher: Teacher | None = None
    runs: tuple[str, ...] = ()  # the digest of each one's data
    report: str = ""  # how well the last one learnt


def add_dense_head(
    cfg: CfgNode,
    base: ModelFile | None,
    shots: Dataset,
    out: Path,
    *,
    scale: float | None = None,
    relearn: Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
    encoders: EncoderSource | None = None,
    memory: Memory | None = None,
) -> ModelFile:
    """`encoders` takes the place of `load_encoder`, for runs that share one.

    A run leaves its features and head in `memory`, and one that finds them there goes on from them.
    """
    memory = memory or Memory()
    if workers.rank() > 0:  # it is too short a run to share
        return workers.from_first(ModelFile(cfg, {}))
    if resume and _is_of_earlier_recipe(out):
        if finished := finished_model(out, run_folder.saved_identity(out)):
            log.warning("%s was already finished by an earlier `best`, and stays as it is.", out)
            return workers.from_first(finished)
        shots, resume, overwrite = _saved_labels(shots, out), False, True

    if base and base.config.MODEL.IMPORTS and has_rcnn(base.config):
        _check_modules(base)
    cfg, labels = cfg.clone(), _spelt_as(base, shots) if base else shots
    classes = classes_to_teach(base, labels, relearn)
    if memory.teacher and set(classes) != set(memory.teacher.classes):
        raise UserError(
            f"Teaching again takes labels of {', '.join(memory.teacher.classes)}, and these are "
            f"of {', '.join(classes)}. Use `adapt` for other classes."
        )
    note_band_count(cfg, labels)
    labels, digests = check_images(labels, cfg.INPUT.BANDS)
    check_labels(labels, classes)
    cfg.OUTPUT_DIR = str(out)
    data = data_fingerprint(labels, digests, Zoom(), labels.coverage, classes, scale, *memory.runs)
    identity = run_identity(cfg, base.weights if base else {}, data, out if resume else None)
    was_begun = resume and bool(run_folder.saved_identity(out))
    # A failed download is to leave no run behind, and a finished run needs no encoder.
    load = encoders or load_encoder
    loaded = memory.encoder or (None if was_begun else load(cfg, base))

    def work() -> ModelFile:
        if was_begun:
            log.info("`best` keeps no checkpoint, so it starts again.")
        counts = class_counts(labels)
        listed = ", ".join(f"{name} {counts[name]:,}" for name in classes)
        log.info("Data: %s: %d images; %s", labels.source, len(labels.records), listed)
        labels.log_problems()
        encoder = loaded or load(cfg, base)
        log.info("Model: a dense head, %s boxes; %s", cfg.MODEL.BOXES, encoder.module.device)
        teacher = memory.teacher or Teacher(cfg, encoder.module, labels, classes, scale)
        taught = _teach(teacher, labels, out)
        memory.encoder, memory.teacher, memory.runs = encoder, teacher, (*memory.runs, data)
        memory.report = "\n".join(taught.report)
        origin = base or ModelFile(cfg, {}, held_out=labels.held_out)
        step = history_step(taught.steps, sum(counts[name] for name in classes), identity)
        head = replace(
            _as_model(cfg, encoder, taught, base),
            held_out=origin.held_out,
            history=(*origin.history, *encoder.history, step),
            trained_on=tuple(sorted({*origin.trained_on, *digests})),
            name=str(out / run_folder.MODEL),
            licence="; ".join(filter(None, [origin.licence, encoder.licence])),
        )
        log.info("%s", memory.report)
        log.info("Next: %s", _next_command(head.name, labels))
        return graft([*(split_heads(base) if base else ()), head], head)

    return workers.from_first(run_in_folder(out, identity, cfg, shots, work, resume, overwrite))


def classes_to_teach(
    base: ModelFile | None, labels: Dataset, relearn: Sequence[str] = ()
) -> tuple[str, ...]:
    """The new classes, those in `relearn`, and each known one with as many labels as taught it."""
    forced, counts = resolve_names(relearn, labels.classes, labels.source), class_counts(labels)
    if base is None:
        return labels.classes
    learnt = {class_key(name): count for name, count in base.counts.items()}
    known = {name: learnt[class_key(name)] for name in counts if class_key(name) in learnt}
    # A count of 0 is an imported model's, which may have been taught by any number.
    kept = [name for name in known if name not in forced and not 0 < known[name] <= counts[name]]
    reasons = ", ".join(
        f"{name} ({counts[name]:,} here, {f'{known[name]:,}' if known[name] else 'unknown'} before)"
        for name in kept
    )
    if len(kept) == len(counts):
        raise UserError(
            f"{labels.source} has nothing to teach {base.name}, which knows all of its classes, "
            f"and may know them from more labels: {reasons}. To replace a class all the same, "
            f"pass --relearn {_quoted(','.join(kept))}."
        )
    if kept:
        log.info("Kept as they are, unless named in --relearn: %s", reasons)
    if again := [name for name in known if name not in kept]:
        log.info("Learning anew from these labels: %s", ", ".join(again))
    return tuple(name for name in counts if name not in kept)


def _check_modules(base: ModelFile) -> None:
    """Without its user's module, an R-CNN would be saved without that module's keys."""
    from fsdet.checkpoint.building import check_parts

    for head in filterfalse(is_dense, split_heads(base)):
        check_parts(prediction_config(head))


def _spelt_as(base: ModelFile, shots: Dataset) -> Dataset:
    spelt = {class_key(name): name for name in base.classes}
    return rename_classes(shots, {name: spelt.get(class_key(name), name) for name in shots.classes})


@remembering()
def _teach(teacher: Teacher, labels: Dataset, out: Path) -> Taught:
    (metrics := MetricsLog(out)).start()
    with progress_bar(desc="Teaching", unit="step") as bar:

        def on_step(step: int, steps: int, losses: dict[str, float]) -> None:
            bar.total = steps
            bar.update()
            if is_logged(step, steps):
                metrics.add(step, losses)

        return teacher.teach(labels, on_step)


def _as_model(
    cfg: CfgNode, encoder: LoadedEncoder, taught: Taught, base: ModelFile | None
) -> ModelFile:
    """A model of the new head alone. A base class that it learnt anew is still not novel."""
    config, names = cfg.clone(), taught.entry["CLASS_NAMES"]
    novel = [name for name in names if not base or name not in base.classes or name in base.novel]
    set_classes(config, {}, ())
    config.MODEL.ADDED_HEADS = []
    config.MODEL.DENSE.HEADS = [
        dict(taught.entry) | {"NOVEL_CLASSES": novel, "AMP": is_encoder_rounded(cfg)}
    ]
    config.SOLVER.MAX_ITER = taught.steps
    head = {f"{DENSE}heads.0.{name}": value.cpu() for name, value in taught.weights.items()}
    return ModelFile(config, encoder.weights | head, taught.thresholds, zooms=taught.zooms)


def _is_of_earlier_recipe(out: Path) -> bool:
    if not run_folder.saved_identity(out) or not (path := out / run_folder.CONFIG).is_file():
        return False
    settings = read_layers(path)[-1][1]
    return "RECIPE" not in settings and bool(settings.get("MODEL", {}).get("ADD_HEAD"))


def _saved_labels(shots: Dataset, out: Path) -> Dataset:
    log.warning("An earlier `best` began %s. It starts again, from the labels that it saved.", out)
    if not (path := out / run_folder.SHOTS).is_file():
        return shots
    saved = read_shot_list(shots, path, None, seed=0)
    # The list has no empty images, and does not say whether the labels were complete.
    return shots if class_counts(saved) == class_counts(shots) else saved


def _next_command(model: str, labels: Dataset) -> str:
    image = labels.records[0]["file_name"]
    found = "found.gpkg" if read_georeference(Path(image)) else "found.jpg"
    return f"fsdet predict --model {_quoted(model)} {_quoted(image)} --out {found}"


def _quoted(word: str) -> str:
    """In the one way that POSIX shells and Windows' both take."""
    return word if re.fullmatch(r"[\w./\\:,-]+", word) else f'"{word}"'
