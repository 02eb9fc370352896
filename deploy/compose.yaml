# One service on its embedded store. docs/container.md says how to make the token and start it.
name: quantd

services:
  quantd:
    build: ..
    image: quantd
    restart: unless-stopped
    ports:
      # Plain HTTP, so only this machine can reach it. Set QUANTD_TLS_CERT and QUANTD_TLS_KEY before you widen that.
      - "127.0.0.1:8080:8080"
    environment:
      QUANTD_TOKEN_FILE: /run/secrets/token
    secrets:
      - token
    volumes:
      - data:/var/lib/quantd
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    security_opt:
      - no-new-privileges:true
    stop_grace_period: 30s

secrets:
  token:
    file: secrets/token

volumes:
  data:
