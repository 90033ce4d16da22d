"""The measurements of the standard suite, as plain functions of a build and a device."""
