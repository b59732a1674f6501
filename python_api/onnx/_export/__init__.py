"""From a traced program to an ONNX model."""
