"""Code that runs beside `pynq`: on a board, or in its own environment. It never imports the SDK."""
