"""The default recipe's network: a frozen encoder, small dense heads, and SAM for outlines.

Nothing here needs Detectron2. How a head is taught is in `fsdet.adapt`.
"""
