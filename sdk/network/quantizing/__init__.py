"""From a Keras model and calibration data to a full-int8 TFLite file."""
