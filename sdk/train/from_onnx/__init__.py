"""ONNX models to int8: restated in TFLite's operators, calibrated, and written as a file."""
