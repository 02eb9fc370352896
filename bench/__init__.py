"""Benchmarks of quantd against ONNX Runtime. Start them with bench/run; docs/benchmarks.md describes each."""
