"""Code generators and device drivers, a package to each family of boards."""
