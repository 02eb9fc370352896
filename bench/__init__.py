"""Benchmarks of quantd against ONNX Runtime. Start them with bench/run; docs/development.md describes each."""
