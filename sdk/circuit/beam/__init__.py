"""Rules over time with too many states for all: a device carries the likeliest few."""
