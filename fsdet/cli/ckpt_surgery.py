"""Change the classes of a model's predictor before fine-tuning, as FsDet's ckpt_surgery.py does."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from fsdet.cli import arguments, console
from fsdet.errors import UserError
from fsdet.files import refuse_existing

_OUTPUTS = {"randinit": "surgery", "remove": "remove", "combine": "combine"}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--src1", type=Path, required=True, help="the base model")
    parser.add_argument("--src2", type=Path, help="for combine: a model of the novel classes")
    parser.add_argument(
        "--method",
        choices=list(_OUTPUTS),
        required=True,
        help="add random rows, drop the predictor, or add --src2's rows",
    )
    parser.add_argument("--save-dir", type=Path, help="default: the folder of --src1")
    parser.add_argument(
        "--novel",
        type=arguments.names,
        metavar="A,B",
        help="for randinit: the classes to add (default: those that base training left out)",
    )
    parser.add_argument("--seed", type=int, default=0, help="for the random rows")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing output")
    args = parser.parse_args(argv)
    if (args.method == "combine") != (args.src2 is not None):
        parser.error("--src2 goes with --method combine")
    if args.novel and args.method != "randinit":
        parser.error("--novel goes with --method randinit")
    return console.run(lambda: _run(args), "ckpt_surgery.py")


def _run(args: argparse.Namespace) -> None:
    from fsdet.checkpoint import surgery
    from fsdet.checkpoint.model_file import ModelFile, new_classes

    out = (args.save_dir or args.src1.parent) / f"model_reset_{_OUTPUTS[args.method]}.pth"
    refuse_existing(out, args.overwrite)
    base = ModelFile.load(args.src1)
    if args.method == "remove":
        result = surgery.remove(base)
    elif args.method == "combine":
        result = surgery.combine(base, ModelFile.load(args.src2))
    elif names := new_classes(base, args.novel or base.held_out):
        result = surgery.randinit(base, names, args.seed)
    else:
        raise UserError(
            f"Name new classes with --novel. {base.name} has: {', '.join(base.classes)}."
        )
    result.save(out)
    print(out)
