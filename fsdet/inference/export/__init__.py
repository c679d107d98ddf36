"""A model as one ONNX graph, from a tile's pixels to its detections.

The graph is a trace of the model's own code. These files restate only what a trace cannot follow:
steps that depend on the tile's size or loop over the data. The R-CNN, the trunks, SAM's encoder and
each dense head are traced as separate parts, so that a tile runs only those that it needs.
"""
