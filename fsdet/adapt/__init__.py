"""The default recipe: how a few boxes teach a dense head. `recipe.py` reads from top to bottom.

Nothing here needs Detectron2. The network itself is in `fsdet.dense`.
"""
