# The service as an image. docs/container.md says how to run it, and how to build it on NVIDIA's images for GPUs.
# For CPUs, BASE can be any Debian 12.
ARG BASE=docker.io/library/debian:12-slim
ARG BUILD_BASE=${BASE}

FROM ${BUILD_BASE} AS build
WORKDIR /quantd
COPY scripts/install-packages scripts/debian-packages.txt scripts/
RUN scripts/install-packages build
COPY . .
ARG CUDA=disabled
RUN DESTDIR=/installed scripts/install --cuda "$CUDA" \
    && cd /installed/usr/local \
    && rm -r share lib/systemd lib/sysusers.d

FROM ${BASE}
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
