"""ONNX models and sessions."""
