# Two front ends and three workers, on PostgreSQL and an S3 server. docs/container.md says how to start it.
name: quantd-cluster

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: quantd
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?see docs/container.md}

x-quantd: &quantd
  build: ..
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}
  environment:
    <<: *s3-keys
    AWS_ENDPOINT_URL_S3: http://s3:8333
    QUANTD_BLOBS: s3://quantd/store
    QUANTD_DATABASE: postgresql://quantd:${POSTGRES_PASSWORD:?see docs/container.md}@postgres/quantd
    QUANTD_TOKEN_FILE: /run/secrets/token
  secrets:
    - token
  volumes:
    # With no name, so that each container has its own for scratch files and its cache.
    - /var/lib/quantd
  read_only: true
  cap_drop:
    - ALL
  security_opt:
    - no-new-privileges:true
  stop_grace_period: 30s

services:
  front-end:
    <<: *quantd
    command: [serve, --workers=0]
    deploy: {replicas: 2}
    ports:
      # One for each replica. Plain HTTP, so only this machine can reach them.
      - "127.0.0.1:8080-8081:8080"

  worker:
    <<: *quantd
    command: [worker, --workers=1]
    deploy:
      replicas: 3
      # Without limits, each would plan for the whole machine.
      resources:
        limits: {cpus: "${WORKER_CPUS:-2}", memory: "${WORKER_MEMORY:-4G}"}

  postgres:
    image: docker.io/library/postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: quantd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/container.md}
    volumes:
      - records:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new database listens only on a local socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=quantd]
      interval: 5s
      start_period: 1m

  s3:
    image: &seaweedfs docker.io/chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -s3, -ip=s3, -ip.bind=0.0.0.0, -master.volumePreallocate=false, -master.telemetry=false]
    environment: *s3-keys
    volumes:
      - blobs:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 1m

  # Makes the bucket, and exits. One that is there keeps its objects.
  bucket:
    image: *seaweedfs
    depends_on:
      s3: {condition: service_healthy}
    entrypoint: [sh, -c, "echo s3.bucket.create -name quantd | weed shell -master=s3:9333"]

secrets:
  token:
    file: secrets/token

volumes:
  records:
  blobs:
