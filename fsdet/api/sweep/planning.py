"""From a request to its cells. Every config, shot and image is checked before any training."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

from fsdet.api.sweep.configs import row_config
from fsdet.api.sweep.identity import DataDigests, config_digest, file_digest, source_digest
from fsdet.api.sweep.request import Sweep
from fsdet.api.sweep.runs import Run
from fsdet.api.sweep.splits import Split, read_splits
from fsdet.data.records import Dataset
from fsdet.data.selection import without_unlabelled
from fsdet.data.shots import draw_shots, read_shot_list
from fsdet.engine.run_folder import MODEL, fingerprint
from fsdet.report.sweep_results import BASE_ROW


@dataclass(frozen=True)
class Cell:
    row: str
    split: Split
    shots: int | None
    seed: int
    run: Run | None  # None if its base model failed


class Plan:
    def __init__(self, sweep: Sweep, out: Path) -> None:
        sweep.check()
        self.sweep, self.out, self.source = sweep, out, source_digest()
        self.training, test, self.splits = read_splits(sweep)
        self.configs = {
            (split.name, row.name): row_config(sweep, split.config, row, sweep.is_fine_tuning)
            for split, row in product(self.splits, sweep.rows)
        }
        self.shots = self._choose_shots()
        self._digests = digests = DataDigests(self.splits[0].config.INPUT.BANDS)
        self.test = digests.checked(test)
        self.test_key = fingerprint([digests(test), sweep.metric])
        self._shot_digests = {key: digests(shots) for key, shots in self.shots.items()}
        self.bases = {
            split.name: self._base_run(split)
            for split in self.splits
            if sweep.is_fine_tuning and split.model is None
        }

    def cells(self) -> list[Cell]:
        """Ordered so that neighbours share images. The base models are to be trained by now."""
        cells = []
        for split in self.splits:
            trained = self.bases.get(split.name)
            is_ready = trained is None or trained.is_trained
            base = trained.folder / MODEL if trained else split.model
            digest = file_digest(base) if base and is_ready else ""
            if base:
                folder = self.out / "cells" / f"untuned_{fingerprint([self.source, digest])}"
                run = Run(f"The base model of split {split.name}", folder, None, None, base, digest)
                cells.append(Cell(BASE_ROW, split, None, 0, run if is_ready else None))
            for (seed, shots), row in product(self.shots, self.sweep.rows):
                run = self._run(row.name, split, shots, seed, base, digest)
                cells.append(Cell(row.name, split, shots, seed, run if is_ready else None))
        return cells

    def images_seen(self) -> int:
        """How many of the scoring images some training sees."""
        seen = {digest for split in self.splits for digest in split.trained_on}
        for dataset in [self.training] if self.bases else self.shots.values():
            seen.update(self._digests.images(dataset))
        return sum(digest in seen for digest in self._digests.images(self.test))

    def _choose_shots(self) -> dict[tuple[int, int | None], Dataset]:
        """What trains, by seed and shot count."""
        sweep, seeds = self.sweep, range(self.sweep.seeds)
        if not sweep.shots:
            return {(seed, None): self.training for seed in seeds}
        if path := sweep.shot_list:
            listed = {k: read_shot_list(self.training, path, k, seed=0) for k in sweep.shots}
            return {(seed, k): listed[k] for seed, k in product(seeds, sweep.shots)}
        labelled = without_unlabelled(self.training)
        return {(seed, k): draw_shots(labelled, k, seed) for seed, k in product(seeds, sweep.shots)}

    def _base_run(self, split: Split) -> Run:
        config, data = config_digest(split.config, False), self._digests(self.training)
        folder = self.out / "bases" / fingerprint([self.source, config, data, split.novel])
        title = f"The base model of split {split.name}"
        return Run(title, folder, split.config, self.training, left_out=split.novel)

    def _run(
        self, row: str, split: Split, shots: int | None, seed: int, base: Path | None, digest: str
    ) -> Run:
        cfg = self.configs[split.name, row]
        if not shots or self.sweep.shot_list:  # the seed has no shots to draw
            cfg = cfg.clone()
            cfg.SEED += seed
        config, data = config_digest(cfg, base is not None), self._shot_digests[seed, shots]
        key = fingerprint([self.source, config, data, seed, digest])
        amount = f"{shots}shot" if shots else "all"
        folder = self.out / "cells" / f"{amount}_seed{seed}_{key}"
        title = f"{row}, split {split.name}, {shots or 'all'} shots, seed {seed}"
        return Run(title, folder, cfg, self.shots[seed, shots], base, digest)
