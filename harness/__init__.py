"""Testing builds on boards: the pytest plugin, the lab, the standard suite and the reports."""
