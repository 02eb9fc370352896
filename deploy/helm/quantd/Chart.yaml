apiVersion: v2
name: quantd
description: Quantizes ONNX models and serves the results
type: application
version: 0.1.0
appVersion: "0.1.0"
# The first version that has a preStop hook of the kind `sleep` by default.
kubeVersion: ">=1.30.0-0"
keywords: [onnx, quantization, inference]
