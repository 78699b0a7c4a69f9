"""Compiles Kiln's shaders for the GPUs of laptops and phones, without the hardware."""
