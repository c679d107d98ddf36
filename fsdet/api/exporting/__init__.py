"""Writing a model as ONNX, in float32 or int8, and loading such a file."""
