"""The ESP32 family: test firmware, toolchain, serial link, emulator and exported library."""
