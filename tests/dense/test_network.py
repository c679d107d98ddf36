"""The encoder and SAM, on random weights, against the libraries' own ways to run them."""

import pytest
import torch

from fsdet.api.configuring import fine_tuning_config
from fsdet.dense import sam, shapes
from fsdet.dense.detector import select
from fsdet.dense.encoder import Trunk
from fsdet.dense.head import DenseHead
from fsdet.dense.weights import initial_encoder
from fsdet.errors import UserError


def config(*options):
    return fine_tuning_config(None, None, ["SOLVER.AMP.ENABLED", "False", *options])


@torch.no_grad()
def test_a_window_of_the_whole_frame_decodes_as_transformers_does():
    cfg = config("MODEL.DENSE.TRUNKS", "['test_resnet']", "MODEL.DENSE.WEIGHTS", "random")
    model, generator = initial_encoder(cfg)[0].sam, torch.Generator().manual_seed(0)
    # The real weights hold these waves twice.
    model.model.prompt_encoder.shared_embedding = model.model.shared_image_embedding
    sizes = [(256, 256, 32), (128, 128, 64), (64, 64, 256)]
    embedding = [torch.randn(size, generator=generator) for size in sizes]
    box = torch.tensor([[300.0, 500, 380, 560]])
    ours = model.decode(embedding, box, torch.zeros(256, 256, 1), torch.tensor([0]), side=64)

    given = {"image_embeddings": [level.permute(2, 0, 1)[None] for level in embedding]}
    centre, label = box.view(1, 1, 2, 2).mean(2, keepdim=True), torch.ones(1, 1, 1, dtype=torch.int)
    # It counts from the centres of pixels.
    by_point = model.model(input_points=centre - 0.5, input_labels=label, **given)
    by_box = model.model(input_boxes=box[None] - 0.5, **given)
    theirs = torch.cat([by_point.iou_scores[0], by_box.iou_scores[0]], dim=1)
    assert theirs.std() > 0.01
    torch.testing.assert_close(ours.quality, theirs, atol=1e-4, rtol=0)


def test_a_masks_shape_is_that_of_its_main_piece():
    logits = torch.full((1, 2, 32, 32), -5.0)
    logits[0, 0, 4:12, 6:20] = logits[0, 0, 25:27, 28:30] = 5
    boxes = shapes.upright_boxes(sam._shapes_of(logits))[0]
    torch.testing.assert_close(
        boxes, torch.tensor([[24.0, 16, 80, 48], [0, 0, 0, 0]]), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("count", [1, 3, 10, 300])
def test_each_box_is_in_one_region_with_room_around_it(count):
    generator, size = torch.Generator().manual_seed(count), torch.tensor([1024, 800])
    centres = torch.rand(count, 2, generator=generator) * size
    halves = 4 + torch.rand(count, 2, generator=generator) * 30
    boxes = (
        torch.cat([centres - halves, centres + halves], dim=1).clamp(min=0).minimum(size.repeat(2))
    )
    groups = sam.regions(boxes, 1024, 800)
    assert sorted(torch.cat([rows for _, rows in groups]).tolist()) == list(range(count))
    for region, rows in groups:
        low, high = torch.tensor(region).view(2, 2)
        assert not any(side % 32 for side in region) and (low >= 0).all() and (high <= size).all()
        assert (low <= (boxes[rows, :2] - 8).clamp(min=0)).all()
        assert (high >= (boxes[rows, 2:] + 8).minimum(size)).all()
    embedded = sum((x2 - x1) * (y2 - y1) for (x1, y1, x2, y2), _ in groups)
    assert embedded <= min(count * 256**2, 1.4 * size.prod())


@torch.no_grad()
def test_a_transformers_features_lie_over_their_own_pixels():
    torch.manual_seed(0)
    trunk, images = Trunk("test_vit3").eval(), torch.full((2, 3, 96, 1184), 0.5)
    images[1, :, 48:64, 1152:1168] = 1  # one patch, far from the origin
    (features,) = trunk(images)
    change = (features[1] - features[0]).norm(dim=-1)
    assert change.shape == (6, 74) and divmod(int(change.argmax()), 74) == (3, 72)


def test_a_detection_of_absurd_size_is_dropped_and_an_object_is_found_once():
    head = DenseHead([4], [8], classes=1, width=4, oriented=False)
    head.note_examples(0, torch.tensor([[0.0, 0, 10, 5], [0, 0, 6, 15]]), recovery=1)
    boxes = torch.tensor(
        [[0.0, 0, 80, 40], [100, 0, 130, 12], [102, 0, 131, 12], [200, 0, 201.5, 1.5]]
    )
    scores = torch.tensor([0.9, 0.8, 0.7, 0.6])
    found = select(head, shapes.ellipses_in(boxes), scores, torch.zeros(4).long(), floor=0.1)
    torch.testing.assert_close(found.polygons[:, [0, 2]].flatten(1), boxes[1:2])


def test_weights_that_cannot_be_had_are_named_with_a_cure_that_works(offline, tmp_path):
    options = ["MODEL.DENSE.TRUNKS", "['test_resnet.r160_in1k']", "MODEL.DENSE.SAM", ""]
    with pytest.raises(
        UserError, match=r"Cannot fetch (?s:.*) as test_resnet.r160_in1k.safetensors"
    ):
        initial_encoder(config(*options))

    from safetensors.torch import save_file

    weights = Trunk("test_resnet").body.state_dict()
    save_file(weights, path := tmp_path / "test_resnet.r160_in1k.safetensors")
    from_folder = config(*options, "MODEL.DENSE.WEIGHTS", str(tmp_path))
    loaded = initial_encoder(from_folder)[0].trunks[0].body.conv1[0].weight
    assert torch.equal(loaded, weights["conv1.0.weight"].bfloat16().float())
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(UserError, match="is damaged"):
        initial_encoder(from_folder)
