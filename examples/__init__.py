"""Programs that use the service as a pipeline would. scripts/quickstart runs the first of them."""
