"""Models, stacks, and the interfaces that targets and the harness build on."""
