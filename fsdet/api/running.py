"""What every training run does in its folder, whichever kind of model it makes."""

import logging
from collections.abc import Callable
from pathlib import Path

from fvcore.common.config import CfgNode

from fsdet import workers
from fsdet.api.run_identity import is_made_by
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.imagery import band_count
from fsdet.data.records import Dataset
from fsdet.data.shots import save_shots
from fsdet.engine import run_folder
from fsdet.errors import UserError
from fsdet.files import refuse_replacing_input, write_text

log = logging.getLogger(__name__)


def run_in_folder(
    out: Path,
    identity: dict[str, str],
    cfg: CfgNode,
    shots: Dataset | None,
    work: Callable[[], ModelFile],
    resume: bool,
    overwrite: bool,
) -> ModelFile:
    """Hold `out`, write the config and `shots`, and save the model that `work` gives."""
    with run_folder.claim(out, identity, resume, overwrite):
        if resume and (finished := finished_model(out, identity)):
            log.info("%s is already finished.", out)
            return finished
        write_text(out / run_folder.CONFIG, cfg.dump())
        if shots:
            save_shots(shots, out / run_folder.SHOTS)
        (model := work()).save(out / run_folder.MODEL)
        (out / run_folder.CHECKPOINT).unlink(missing_ok=True)
        log.info("Wrote %s", model.name)
        return model


def finished_model(out: Path, identity: dict[str, str]) -> ModelFile | None:
    if not (out / run_folder.MODEL).is_file() or (out / run_folder.CHECKPOINT).is_file():
        return None
    model = ModelFile.load(out / run_folder.MODEL)
    return model if is_made_by(model, identity) else None


def check_output(out: Path, resume: bool, overwrite: bool) -> None:
    """Only the first worker asks: the others might find the folder that it has just claimed."""
    if workers.rank() == 0:
        run_folder.check_available(out, resume, overwrite)


def check_keeps(source: str, out: Path) -> None:
    """Stop if a run in `out` would replace the weights that it starts from."""
    for name in (run_folder.MODEL, run_folder.CHECKPOINT):
        refuse_replacing_input(out / name, [Path(source).expanduser()])


def note_band_count(cfg: CfgNode, dataset: Dataset) -> None:
    """A model's bands are for one kind of raster. On another they would swap colours unseen."""
    paths = (Path(record["file_name"]) for record in dataset.records if cfg.INPUT.BANDS)
    counts = {band_count(path): path for path in paths if path.is_file()}
    counts.pop(0, None)
    if (known := cfg.INPUT.BANDS_OF) and (others := counts.keys() - {known}):
        raise UserError(
            f"The model takes bands {', '.join(map(str, cfg.INPUT.BANDS))} of {known}, and "
            f"{counts[min(others)]} has {min(others)}. Say which to use with --bands."
        )
    if len(counts) == 1:
        (cfg.INPUT.BANDS_OF,) = counts
