"""An int8 TFLite file as a small typed graph, with its integer reference and memory plan."""
