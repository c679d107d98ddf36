"""An exported model on disk: an ONNX graph, with its `ModelCard` in the metadata."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, get_args

import onnx
from google.protobuf.message import DecodeError, Message

from fsdet import __version__
from fsdet.checkpoint.card import Imagery, ModelCard
from fsdet.data.records import BoxKindName
from fsdet.data.zooms import Zoom
from fsdet.errors import UserError
from fsdet.files import atomic_write

FORMAT_VERSION = 2  # 1 holds an R-CNN alone, and its graph has no `wanted_classes`
_VERSION_KEY, _CARD_KEY = "fsdet_format", "fsdet_card"
_CAP_KEY = "max_detections"  # beside the card; the first files of format 1 lack it


def write_exported(proto: onnx.ModelProto, card: ModelCard, path: Path) -> None:
    fields = asdict(card)
    del fields["name"]  # models get shared; folders stay
    metadata = {
        _CAP_KEY: str(fields.pop("max_detections")),
        _VERSION_KEY: str(FORMAT_VERSION),
        _CARD_KEY: json.dumps(fields),
        "classes": json.dumps(card.classes),
    }
    onnx.helper.set_model_props(proto, metadata)
    proto.producer_name, proto.producer_version = "fsdet", __version__
    with atomic_write(path) as stream:
        stream.write(proto.SerializeToString())


def read_exported(path: Path) -> tuple[bytes, ModelCard]:
    """The graph, known to name no other file or library, and the card."""
    try:
        content = path.read_bytes()
        proto = onnx.load_from_string(content)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except DecodeError as error:
        raise UserError(f"{path} is damaged, or is not ONNX. Export the model again.") from error
    metadata = {entry.key: entry.value for entry in proto.metadata_props}
    if _VERSION_KEY not in metadata:
        raise UserError(f"{path} lacks fsdet's metadata. Use a file that `fsdet export` wrote.")
    if metadata[_VERSION_KEY] not in map(str, range(1, FORMAT_VERSION + 1)):
        raise UserError(
            f"{path} has format {metadata[_VERSION_KEY]}, and this version of fsdet reads "
            f"formats up to {FORMAT_VERSION}. Upgrade fsdet."
        )
    _refuse_outside_parts(proto, path)
    try:
        card = _card(json.loads(metadata[_CARD_KEY]), str(path))
        return content, _with_cap(card, metadata.get(_CAP_KEY))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path} has damaged metadata. Export the model again.") from error


def _card(fields: dict[str, Any], name: str) -> ModelCard:
    card = ModelCard(name=name, **_with_tuples(fields))
    if card.boxes not in get_args(BoxKindName) or not card.classes:
        raise ValueError(card.boxes)
    dense = fields.get("dense", {})
    return replace(
        card,
        thresholds={name: float(card.thresholds[name]) for name in card.classes},
        zooms={name: Zoom(*card.zooms[name]) for name in card.classes},
        imagery=Imagery(**_with_tuples(fields["imagery"])),
        dense={
            name: Imagery(**_with_tuples(dense[name])) for name in card.classes if name in dense
        },
    )


def _with_cap(card: ModelCard, cap: str | None) -> ModelCard:
    if cap is not None:
        return replace(card, max_detections=int(cap))
    if card.imagery.tile_size and not any(step.startswith("imported") for step in card.history):
        return card
    # The cap is then in the graph, and may be a paper's 100: a tile that fills it is crowded.
    return replace(card, imagery=replace(card.imagery, crowd=100))


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()}


def _refuse_outside_parts(proto: onnx.ModelProto, path: Path) -> None:
    for part in _walk(proto):
        if isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data):
            fault = "keeps weights in another file"
        elif isinstance(part, onnx.NodeProto) and part.domain not in ("", "ai.onnx"):
            fault = f"has the operator {part.domain}.{part.op_type}, which is not ONNX's own"
        else:
            continue
        raise UserError(f"{path} {fault}. Use the file as `fsdet export` wrote it.")


def _walk(message: Message) -> Iterator[Message]:
    """Every message within, down to tensors: those of loops, functions and attributes too."""
    yield message
    if not isinstance(message, onnx.TensorProto):
        for field, value in message.ListFields():
            if field.message_type is not None:
                for child in [value] if isinstance(value, Message) else value:
                    yield from _walk(child)
