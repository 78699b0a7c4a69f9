"""Kiln beside ONNX Runtime. The scripts need bench/ on PYTHONPATH, for browse.py."""
