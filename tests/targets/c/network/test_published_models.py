"""The public int8 models of the reference data, against tflite-micro."""
