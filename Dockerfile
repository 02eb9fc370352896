# The service as an image; docs/container.md says how to run it.
# DEVICE=cpu builds on BASE, which can be any Debian 12. DEVICE=cuda adds the CUDA module, on NVIDIA's images.
ARG DEVICE=cpu
ARG BASE=docker.io/library/debian:12-slim
ARG GPU_BASE=docker.io/nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04
ARG GPU_BUILD_BASE=docker.io/nvidia/cuda:13.0.1-cudnn-devel-ubuntu24.04

FROM ${BASE} AS cpu-base
FROM ${BASE} AS cpu-build-base
ENV CUDA_MODULE=disabled

FROM ${GPU_BASE} AS cuda-base
FROM ${GPU_BUILD_BASE} AS cuda-build-base
ENV CUDA_MODULE=enabled

FROM ${DEVICE}-build-base AS build
WORKDIR /quantd
COPY scripts/install-packages scripts/debian-packages.txt scripts/
RUN scripts/install-packages build
COPY . .
RUN DESTDIR=/installed scripts/install --cuda "$CUDA_MODULE" \
    && cd /installed/usr/local \
    && rm -r share lib/systemd lib/sysusers.d

FROM ${DEVICE}-base
LABEL org.opencontainers.image.title="quantd" \
      org.opencontainers.image.description="Quantizes ONNX models and serves the results"
COPY scripts/install-packages scripts/debian-packages.txt deploy/add-user /tmp/scripts/
RUN /tmp/scripts/install-packages runtime \
    && /tmp/scripts/add-user \
    && apt-get clean \
    && rm -rf /tmp/scripts /var/lib/apt/lists/*
COPY --from=build /installed/usr/local /usr/local

# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# This address is not loopback, so the service starts only when given QUANTD_TOKEN_FILE or QUANTD_NO_AUTH.
ENV QUANTD_LISTEN=0.0.0.0:8080 \
    QUANTD_DATA=/var/lib/quantd
VOLUME /var/lib/quantd
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["quantd", "health"]
ENTRYPOINT ["quantd"]
CMD ["serve"]
