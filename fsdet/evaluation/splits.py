"""A model belongs to one few-shot split, and its figures go under no other split's name."""

from collections.abc import Sequence

from fsdet.data.names import class_key
from fsdet.data.records import Dataset
from fsdet.errors import UserError


def check_split(model: str, classes: Sequence[str], novel: Sequence[str], dataset: Dataset) -> None:
    """Stop if `dataset` has a split, and the model was trained for another.

    Args:
        model: its name, for the message.
        classes: all that it detects.
        novel: those that its base training left out, whether or not it has been taught them since.
    """
    if not (theirs := dataset.novel or (dataset.held_out if dataset.split else ())):
        return
    in_data = (*dataset.classes, *dataset.held_out)
    left_out = _keys(novel) & _keys(in_data)
    if left_out == _keys(in_data):  # it had no base training, and so has no split
        return
    if left_out and left_out == _keys(dataset.held_out):  # it trained on just these classes
        return
    lacking = _keys(dataset.classes) - _keys(classes) if classes else set()
    learnt_in_full = _keys(theirs) & (_keys(classes) - left_out)
    # A model of every class, with none novel, was trained jointly or imported: it has no split.
    if left_out - _keys(theirs) or (learnt_in_full and (left_out or lacking)):
        ours = [name for name in in_data if class_key(name) in left_out | lacking]
        raise UserError(
            f"{dataset.source} has the novel classes {', '.join(theirs)}, but those of {model} "
            f"are {', '.join(ours)}. Use one split for base training, fine-tuning and scoring, "
            "or name the data without a split."
        )


def _keys(names: Sequence[str]) -> set[str]:
    return set(map(class_key, names))
