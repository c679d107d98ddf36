"""The keys of the default recipe, `best`. docs/recipe.md says what each part is for."""

from fvcore.common.config import CfgNode

SAM = "facebook/sam2.1-hiera-tiny"

RECIPE_CHOICES = {"MODEL.DENSE.SAM": (SAM, "")}
RECIPE_RANGES = {
    "above 0": "RECIPE.VIEWS RECIPE.OBJECT_SIZE RECIPE.WIDTH",
    "0 or more": "RECIPE.PASTES RECIPE.ROUNDS",
    "from 0 to 1": """RECIPE.TURNED_SHARE RECIPE.UNLABELLED_WEIGHT RECIPE.SEARCHED_WEIGHT
        RECIPE.PSEUDO_LABEL_SCORES""",
    "from 0 to under 1": "RECIPE.DROPOUT",
    "1 or more": "RECIPE.SCALE_RANGE",
}


def add_recipe_config(cfg: CfgNode) -> None:
    dense = cfg.MODEL.DENSE = CfgNode()
    dense.TRUNKS = ["resnet18.tv_in1k"]  # timm's names
    dense.SAM = SAM  # outlines the objects; "" does without
    dense.WEIGHTS = "pretrained"  # or random, or a folder of the downloaded files
    dense.HEADS = []  # filled in: each dense head's classes and width

    recipe = cfg.RECIPE = CfgNode()
    recipe.OBJECT_SIZE = 40.0  # pixels across that a smaller median box is enlarged to
    recipe.VIEWS = 240  # crops to train on for ten boxes; they grow with the root of the boxes
    recipe.SCALE_RANGE = 2.0  # a view is up to this many times larger or smaller
    recipe.TURNED_SHARE = 0.5  # of views at any angle; the rest are at quarter turns
    recipe.PASTES = 2  # labelled objects pasted into each view
    recipe.WIDTH = 64  # the head's channels
    recipe.DROPOUT = 0.3  # the share of the encoder's channels that each step drops
    recipe.UNLABELLED_WEIGHT = 0.03  # of ground that may hold objects, as background
    recipe.ROUNDS = 2  # of pseudo-labelling
    recipe.PSEUDO_LABEL_SCORES = (0.3, 0.55)  # the lowest and highest bar for becoming a label
    recipe.SEARCHED_WEIGHT = 0.3  # of the ground that is left after that
