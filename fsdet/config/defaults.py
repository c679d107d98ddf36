"""Every key that fsdet adds to Detectron2's config, and every default that it changes."""

from typing import Any

from fvcore.common.config import CfgNode

from fsdet.config.extensions import config_extensions
from fsdet.config.recipe import add_recipe_config
from fsdet.config.retired import RETIRED_KEYS

# Those of Detectron2's keys that a model without an R-CNN reads too, and the nodes that get ours.
_SHARED_KEYS = {
    "OUTPUT_DIR": "./output",
    "MODEL": {
        "WEIGHTS": "",
        "BACKBONE": {},
        "FPN": {"IN_FEATURES": []},
        "PROPOSAL_GENERATOR": {},
        "RPN": {},
        "ROI_HEADS": {"SCORE_THRESH_TEST": 0.05, "NMS_THRESH_TEST": 0.5},
        "ROI_BOX_HEAD": {},
    },
    "INPUT": {"MIN_SIZE_TEST": 0, "MAX_SIZE_TEST": 1333},
    "DATASETS": {"TRAIN": (), "TEST": ()},
    "DATALOADER": {"NUM_WORKERS": 4},
    "SOLVER": {
        "MAX_ITER": 40000,
        "BASE_LR": 0.001,
        "WEIGHT_DECAY": 0.0001,
        "IMS_PER_BATCH": 16,
        "CHECKPOINT_PERIOD": 5000,
        "AMP": {"ENABLED": False},
        "CLIP_GRADIENTS": {},
    },
    "TEST": {},
}


def get_config() -> CfgNode:
    """The defaults, with Detectron2's keys where it is installed."""
    try:
        from detectron2.config import get_cfg
    except ImportError:
        return plain_config()
    return _with_added_keys(get_cfg())


def plain_config() -> CfgNode:
    """The defaults of a model without an R-CNN, which are the same on every install."""
    return _with_added_keys(CfgNode(_SHARED_KEYS).clone())


def has_rcnn(cfg: CfgNode) -> bool:
    return bool(cfg["MODEL"]["FPN"]["IN_FEATURES"])


def _with_added_keys(cfg: CfgNode) -> CfgNode:
    add_fsdet_config(cfg)
    for add_keys in config_extensions:
        add_keys(cfg)
    return cfg


def added_keys(cfg: CfgNode, own: CfgNode | None = None) -> dict[str, Any]:
    """The part of `cfg` that the user's modules registered."""
    if own is None:
        from detectron2.config import get_cfg

        add_fsdet_config(own := get_cfg())
    nodes = {key: added_keys(cfg[key], own[key]) for key in own if isinstance(own[key], CfgNode)}
    return {key: node for key, node in nodes.items() if node} | {
        key: value for key, value in cfg.items() if key not in own
    }


def add_fsdet_config(cfg: CfgNode) -> None:
    _add_model(cfg.MODEL)
    _add_hald(cfg.MODEL)
    _add_fgo2d(cfg.MODEL)
    _add_input(cfg.INPUT)
    _add_solver(cfg.SOLVER)
    add_recipe_config(cfg)

    cfg.SEED = 0  # for initial weights, image order and sampling; shots have their own
    cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS = False  # empty images teach what background is

    cfg.CACHE = CfgNode()  # features of a frozen backbone; what fits neither is recomputed
    cfg.CACHE.MEMORY_GB = 4.0  # on the model's device
    cfg.CACHE.GPU_SHARE = 0.5  # past that, a GPU keeps more until this share of it is in use
    cfg.CACHE.DISK_GB = 20.0  # in the output folder, for as long as the run lasts

    cfg.TEST.DETECTIONS_PER_IMAGE = 2000  # that scoring takes, a tile; `predict` has no cap
    cfg.TEST.MIN_SCORE = 0.4  # `predict`'s threshold, before AMECC's lift of novel classes
    cfg.TEST.METRIC = "voc07"  # for train_net.py: voc07, voc12 or coco

    _unify_nodes(cfg)
    for key in RETIRED_KEYS:  # for Detectron2's own `merge_from_file`
        if not cfg.key_is_deprecated(key):
            cfg.register_deprecated_key(key)


def _unify_nodes(node: CfgNode) -> None:
    """`merge_from_file` takes only nodes of the root's own class, which may be Detectron2's."""
    for key, child in node.items():
        if isinstance(child, CfgNode):
            if type(child) is not type(node):
                node[key] = type(node)(dict(child))
            _unify_nodes(node[key])


def _add_model(model: CfgNode) -> None:
    model.DEVICE = "auto"  # cuda where there is one, else cpu
    model.BOXES = "upright"  # or oriented
    model.META_ARCHITECTURE = "FewShotRCNN"
    model.PROPOSAL_GENERATOR.NAME = "SparseRPN"
    model.ROI_HEADS.NAME = "FewShotROIHeads"

    model.TIMM = CfgNode()  # for BACKBONE.NAME build_timm_fpn_backbone
    model.TIMM.NAME = "resnet18.tv_in1k"
    model.TIMM.PIXEL_STATISTICS = True  # take PIXEL_MEAN, PIXEL_STD and RGB order from timm

    # As oriented-det does, for its imported weights. So is ROI_BOX_HEAD.POOLER_TYPE EdgeToEdge.
    model.RPN.ACROSS_LEVELS = False  # rank and suppress proposals together, centred in the image
    model.ROI_HEADS.TOP_CLASS_ONLY = False  # a proposal gives one detection at most

    # FsDet's keys. Each freeze is a multiplier of 0 in SOLVER.MULTIPLIER.
    model.BACKBONE.FREEZE = False
    model.PROPOSAL_GENERATOR.FREEZE = False
    model.ROI_HEADS.FREEZE_FEAT = False
    model.ROI_HEADS.OUTPUT_LAYER = "FastRCNNOutputLayers"  # or CosineSimOutputLayers
    model.ROI_HEADS.COSINE_SCALE = 20.0
    model.ROI_HEADS.LOSSES = []  # names in LOSS_REGISTRY
    model.IMPORTS = []  # filled in: the modules that `--import` brought to training

    model.ADD_HEAD = False  # selects `best`: `adapt` adds a dense head, and keeps all that is there
    # In models that an earlier `best` made, whose added heads are R-CNN heads.
    model.ADDED_HEADS = []  # how each such head differs from the model's own
    model.ROI_HEADS.PASSES = 1  # 2 looks at each refined box again in prediction

    # Filled in from the data and the model file, with NUM_CLASSES.
    model.ROI_HEADS.CLASS_NAMES = []
    model.ROI_HEADS.NOVEL_CLASSES = []
    model.ROI_HEADS.CLASS_COUNTS = []  # training objects of each class


def _add_hald(model: CfgNode) -> None:
    model.AMECC = CfgNode()
    model.AMECC.ENABLED = False  # needs the cosine output layer
    model.AMECC.MARGIN = 0.2  # tau in Eq. 4

    model.LADCW = CfgNode()
    model.LADCW.ENABLED = False
    model.LADCW.MOMENTUM = 0.9  # beta in Eq. 5, 6 and 10
    model.LADCW.MAX_WEIGHT = 3.0  # w_max in Eq. 9, which the paper does not give


def _add_fgo2d(model: CfgNode) -> None:
    model.RGAM = CfgNode()
    model.RGAM.ENABLED = False
    model.RGAM.POOLING = "relevance"  # or its rival, average
    model.RGAM.ENERGY = 0.95  # the share of singular values kept in Eq. 2
    model.RGAM.GRID = 5  # cells along each side of the image
    model.RGAM.KERNEL = 5  # neighbouring channels that a gate sees

    model.CBC = CfgNode()
    model.CBC.ENABLED = False
    model.CBC.WEIGHT = 1.0  # of Eq. 6 in the total loss
    model.CBC.RHO = 0.0  # rho in Eq. 6; 0 is the number of head classes
    model.CBC.MOMENTUM = 0.9  # of each class's running mean feature

    model.INVERSE_FREQUENCY = CfgNode()  # CBC's rival
    model.INVERSE_FREQUENCY.ENABLED = False

    model.ECL = CfgNode()
    model.ECL.ENABLED = False
    model.ECL.FORM = "enhanced"  # Eq. 11; or its rival, plain (Eq. 10)
    model.ECL.WEIGHT = 0.25  # lambda in Eq. 13
    model.ECL.TEMPERATURE = 0.1
    model.ECL.PULL = "tail"  # classes pulled hardest: tail (1 - v), or head (Eq. 12 as printed)
    model.ECL.PUSH = "other_classes"  # or all other RoIs, as Eq. 11 prints


def _add_input(images: CfgNode) -> None:
    # Detectron2's MIN_SIZE_TRAIN and MIN_SIZE_TEST resize; 0 keeps the image's own resolution.
    images.RANDOM_FLIP = "none"  # horizontal, vertical, or any (either, both or neither)
    images.ROTATIONS = 1  # evenly spaced turns to draw from: 4 is the quarter turns

    images.BANDS = ()  # of a raster, from 1, as red, green and blue; () follows its colour tags
    images.BANDS_OF = 0  # filled in: how many bands the rasters had that BANDS was given for
    images.STRETCH = (2.0, 98.0)  # percentiles that become 0 and 255; (low, high, 1) are values

    images.TILE = CfgNode()  # larger images are cut on the fly, and detections merged
    images.TILE.SIZE = 0  # pixels, after scaling; 0 takes every image whole
    images.TILE.OVERLAP = 200
    images.TILE.SCALES = (1.0,)  # the scene is tiled once at each


def _add_solver(solver: CfgNode) -> None:
    solver.OPTIMIZER = "SGD"  # Adam or AdamW
    solver.WARMUP_ITERS = 0  # Detectron2 warms up unasked
    solver.CLIP_GRADIENTS.CLIP_TYPE = "full_model"  # one norm over all parameters
    solver.IMS_PER_FORWARD = 0  # accumulate a batch in pieces of this size; 0 takes it whole
    solver.EPOCHS = 0.0  # if set, MAX_ITER is this many passes, and STEPS count passes too
    solver.CHECKPOINT_SECONDS = 60.0  # between checkpoints, besides CHECKPOINT_PERIOD steps
    # Detectron2's AMP.ENABLED means bfloat16 here, on a processor or GPU that has it.

    solver.MULTIPLIER = CfgNode()  # HALF: each part's multiple of the rate; 0 freezes it
    solver.MULTIPLIER.BACKBONE = 1.0  # with the FPN and RGAM
    solver.MULTIPLIER.TRUNK = 1.0  # the backbone without its FPN, as a multiple of BACKBONE
    solver.MULTIPLIER.RPN = 1.0
    solver.MULTIPLIER.BOX_HEAD = 1.0
    solver.MULTIPLIER.PREDICTOR = 1.0

    solver.SCALE = CfgNode()  # shortens a schedule for small data and models: `fit_schedule`
    solver.SCALE.PASSES = 0.0  # over the data, for the paper's model; 0 leaves the schedule alone
    solver.SCALE.MIN_ITER = 400
    solver.SCALE.MAX_LR = 0.01
    # Filled in as the config is read.
    solver.SCALE.KEEP = []  # solver keys that the user set, which are final
    solver.SCALE.FULL_ITER = 0  # the recipe's MAX_ITER, to which its STEPS refer
    solver.SCALE.FULL_EPOCHS = 0.0  # or its EPOCHS
