"""Builds the cases from public, trained models. Only this package needs PyTorch."""
