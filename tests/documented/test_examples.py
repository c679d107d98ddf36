"""Every command and Python example of the docs runs, on stand-ins and for a step or two.

One that is added to a page is run with the rest, unless a pattern below takes it.
"""

import argparse
import importlib.util
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from fsdet.api import run_rcnn, teaching
from fsdet.cli.arguments import split_options
from fsdet.config import get_config
from fsdet.config.loading import merge_options
from tests.documented.pages import PAGES, ROOT, examples, mentions
from tests.documented.stand_ins import provide, write_stand_ins
from tests.rasters import noise
from tests.tiny import DENSE, TINY

pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")

# Patterns in "page#heading: command", and the test that reads and runs such examples.
RUN_ELSEWHERE = {
    r"tutorial.md#.*: fsdet ": "test_tutorial.py",
    r"python.md#.*: Python$": "test_python_docs.py",
    r"configs.md#(The paper's protocol|Training the novel rows apart): ": "test_commands.py",
    r": fsdet sweep --import ": "test_extensions.py",
}
# And why these are only parsed.
NOT_RUN = {
    r": (\w+=\S+ )?make ": "builds an environment; CI itself is `make test`",
    r": (conda|pip) install ": "installs; test_packaging.py builds the wheel",
    r"--num-gpus ": "needs the GPUs; engine/test_workers.py runs two CPU workers",
    r": torchrun ": "needs two machines; engine/test_workers.py runs it on one",
    r"--slurm ": "needs a cluster",
    r"--jobs \d+$": "starts a dozen processes; sweep/test_running.py runs two workers",
    r"-m tools\.accuracy\.(partial_labels|tasks|resampling|turned_boxes) ": "needs real data",
    r"-m tools\.peers ": "needs MMRotate's own environment",
}
# Replacements that cut a command down. Of a key or `--seeds`, the last counts.
CUTS = {
    r"^fsdet (train|demo|(adapt|sweep)(?!.* --model )).*": rf"\g<0> {' '.join(TINY.split())}",
    r"^fsdet (adapt|sweep).* --model .*": rf"\g<0> {' '.join(DENSE.split())}",
    r"^python -m tools\.accuracy\.corrections .*": rf"\g<0> {' '.join(DENSE.split())}",
    r"^fsdet sweep .*": r"\g<0> --seeds 1",
    r"^python -m tools\.accuracy\.aircraft .*": r"\g<0> --scenes 24 2 2",
    r"^python -m tools\.accuracy\.model_sizes .*": r"\g<0> --side 64 --proposals 1",
    r"--shots( \d+)+": "--shots 1",
    r"--paper \S+": r"\g<0> --splits 1 --shots 3 MODEL.RESNETS.DEPTH 50 "
    "MODEL.PIXEL_STD [600,600,600] INPUT.MIN_SIZE_TRAIN 64 INPUT.MIN_SIZE_TEST 64",
}
EXAMPLES = [example for page in PAGES for example in examples(page)]


def is_in(patterns, example):
    return any(re.search(pattern, str(example)) for pattern in patterns)


RUN = [example for example in EXAMPLES if not is_in(RUN_ELSEWHERE | NOT_RUN, example)]


def start(words):
    """The exit status of a Python program, run in this process as a shell would start it."""
    match words:
        case ["fsdet" | "torchrun" as program, *arguments]:
            target = "fsdet" if program == "fsdet" else "torch.distributed.run"
        case ["python", "-m", target, *arguments] | ["python", target, *arguments]:
            pass
        case _:
            pytest.fail(f"Say how to run {words[0]}, or why not.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [target, *arguments])
        try:
            if target.endswith(".py"):
                runpy.run_path(str(ROOT / target), run_name="__main__")
            else:
                runpy.run_module(target, run_name="__main__")
        except SystemExit as exit:
            return exit.code
    return 0


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    return write_stand_ins(tmp_path_factory.mktemp("stand_ins"))


@pytest.fixture
def one_step(monkeypatch):
    fit, teach = run_rcnn.fit_schedule, teaching.Teacher

    def cut(cfg, *rest):
        merge_options(cfg, ["SOLVER.MAX_ITER", "1", "SOLVER.IMS_PER_BATCH", "1"])
        return fit(cfg, *rest)

    def teach_briefly(cfg, *rest):
        merge_options(cfg := cfg.clone(), ["SOLVER.MAX_ITER", "1"])
        return teach(cfg, *rest)

    monkeypatch.setattr(run_rcnn, "fit_schedule", cut)
    monkeypatch.setattr(teaching, "Teacher", teach_briefly)


@pytest.mark.parametrize("page", dict.fromkeys(example.page for example in RUN))
def test_a_pages_examples_run_in_turn(page, stand_ins, one_step, offline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DETECTRON2_DATASETS", raising=False)
    provide(stand_ins, ["datasets"], tmp_path)
    names = {"pixels": noise(90, 120)}
    for example in (example for example in RUN if example.page == page):
        if example.is_python:
            provide(stand_ins, re.findall(r'"([\w./-]+)"', example.text), tmp_path)
            exec(example.text, names)
            continue
        words = example.words
        outputs = [Path(word) for flag, word in pairwise(words) if flag == "--out"]
        provide(stand_ins, [word for flag, word in pairwise(words) if flag != "--out"], tmp_path)
        for out in outputs:  # a page's examples are often alternatives
            shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        line = shlex.join(words)
        for pattern, replacement in CUTS.items():
            line = re.sub(pattern, replacement, line)
        assert start(shlex.split(line)) == 0, example.text
        assert all(out.exists() for out in outputs), example.text
    assert offline == []


class Parsed(BaseException):
    """Stops a program once it has its arguments."""


def parse(words):
    """What the program's own parser makes of a command, whose config keys must exist."""
    parse_args = argparse.ArgumentParser.parse_args

    def stop(*arguments, **keywords):
        raise Parsed(parse_args(*arguments, **keywords))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Parsed) as parsed:
        patch.setattr(argparse.ArgumentParser, "parse_args", stop)
        start(words)
    for quoted in (words, *(word.split() for word in words if " " in word)):
        merge_options(get_config(), split_options(quoted)[1])
    return parsed.value.args[0]


def check_make(target, settings):
    makefile = (ROOT / "Makefile").read_text()
    (recipe,) = re.findall(rf"^{target}:.*\n((?:\t.*\n)+)", makefile, re.MULTILINE)
    for name, value in (setting.split("=", 1) for setting in settings):
        assert f"$({name})" in recipe
        if tool := re.search(rf"(python -m tools\S+) \$\({name}\)", recipe):
            parse(shlex.split(f"{tool[1]} {value}"))


@pytest.mark.parametrize(
    "example", [one for one in EXAMPLES if is_in(NOT_RUN, one)], ids=lambda one: one.text[:50]
)
def test_a_command_that_cannot_run_here_parses(example):
    match example.words:
        case ["make", target, *settings]:
            check_make(target, settings)
        case ["pip", *_] as words:
            subprocess.run([sys.executable, "-m", *words, "--help"], check=True)
        case ["conda", "install", "-c", *channel_and_packages]:  # conda itself may be absent
            environment = (ROOT / "environment.yml").read_text()
            assert all(f"- {name}" in environment for name in channel_and_packages)
        case ["torchrun", *_] as words:
            launch = parse(words)
            assert launch.module
            parse([launch.training_script, *launch.training_script_args])
        case words:
            parse(words)


@pytest.mark.parametrize("page", [page for page in PAGES if mentions(page)])
def test_a_command_in_a_sentence_exists_with_its_flags(page, capsys):
    for mention in mentions(page):
        match words := mention.words:
            case ["make", target, *settings]:
                check_make(target, settings)
            case ["python", "-m", module]:
                assert importlib.util.find_spec(module), mention.text
            case ["python", script]:
                assert (ROOT / script).is_file(), mention.text
            case _:
                program = words[: 3 if words[1] == "-m" else 2]
                assert start([*(w for w in program if w != "COMMAND"), "--help"]) == 0, mention.text
                flags = re.findall(r"--[\w-]+", capsys.readouterr().out)
                assert {word for word in words if word.startswith("--")} <= set(flags), mention.text


def test_each_exception_is_still_needed():
    for pattern in RUN_ELSEWHERE | NOT_RUN:
        assert any(is_in([pattern], example) for example in EXAMPLES), pattern
    assert all((ROOT / "tests" / name).is_file() for name in RUN_ELSEWHERE.values())
