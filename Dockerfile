# The service as an image; docs/container.md says how to run it. BASE can be any Debian 12.
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS runtime
COPY scripts/install-packages scripts/debian-packages.txt /tmp/scripts/
RUN /tmp/scripts/install-packages runtime \
    && apt-get clean \
    && rm -rf /tmp/scripts /var/lib/apt/lists/*

FROM runtime AS build
WORKDIR /quantd
COPY scripts/install-packages scripts/debian-packages.txt scripts/
RUN scripts/install-packages build
COPY . .
RUN meson setup build -Dtests=false -Ddebug=false --strip \
    && meson install -C build --destdir /installed

FROM runtime
LABEL org.opencontainers.image.title="quantd" \
      org.opencontainers.image.description="Quantizes ONNX models and serves the results"
RUN groupadd --gid 10001 quantd \
    && useradd --uid 10001 --gid 10001 --no-create-home --home-dir /var/lib/quantd --shell /usr/sbin/nologin quantd \
    && install -d -o quantd -g quantd -m 0750 /var/lib/quantd
COPY --from=build /installed/usr/local/bin/quantd /usr/local/bin/quantd

# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
# This address is not loopback, so the service starts only when given QUANTD_TOKEN_FILE or QUANTD_NO_AUTH.
ENV QUANTD_LISTEN=0.0.0.0:8080 \
    QUANTD_DATA=/var/lib/quantd
VOLUME /var/lib/quantd
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=5s --start-period=10s CMD ["quantd", "health"]
ENTRYPOINT ["quantd"]
CMD ["serve"]
