# Runs the whole service on one host. docs/guides/deploy.md explains how to start it.
name: warpwatch

# Do not set `image` here. Compose builds services in parallel, and two builds of one tag fail with
# "already exists". Without it, each service gets its own tag, and the images share their layers.
x-warpwatch: &warpwatch
  build: .
  pull_policy: build
  init: true
  restart: unless-stopped
  shm_size: 1gb # Ray's object store.
  stop_grace_period: 60s

x-database: &database
  WARPWATCH_DB: postgresql://warpwatch@postgres:5432/warpwatch
  PGPASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Put RAY_AUTH_TOKEN in .env}

x-check: &check
  interval: 10s
  timeout: 5s
  retries: 3
  start_period: 60s

# Workers run submitted code, so they are not on the database's network.
x-worker: &worker
  <<: *warpwatch
  environment: *ray
  networks: [ray]
  depends_on:
    head: {condition: service_healthy}
  healthcheck:
    <<: *check
    # Healthy if a raylet process is running.
    test:
      - CMD
      - python
      - -c
      - import psutil; exit(all(p.info['name'] != 'raylet' for p in psutil.process_iter(['name'])))

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: warpwatch
      POSTGRES_DB: warpwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
    networks: [database]
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *check
      test: [CMD, pg_isready, --host, postgres, --port, "5432", --username, warpwatch]

  migrate:
    <<: *warpwatch
    restart: "no"
    command: [warpwatch, db, upgrade]
    environment: *database
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}

  head:
    <<: *warpwatch
    command: [warpwatch, head, --host, head, --port, "6379"]
    environment: *ray
    networks: [ray]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import socket; socket.create_connection(('head', 6379), 3)"]

  server:
    <<: *warpwatch
    command: [warpwatch, serve, --host, 0.0.0.0, --port, "8740", --dashboard-port, "8741"]
    environment:
      <<: [*database, *ray]
      WARPWATCH_RAY: head:6379
      WARPWATCH_NOTIFY: ${WARPWATCH_NOTIFY:-}
      WARPWATCH_PRUNE_OLDER_THAN: ${WARPWATCH_PRUNE_OLDER_THAN:-}
      WARPWATCH_DASHBOARD_LOGIN: ${WARPWATCH_DASHBOARD_LOGIN:-}
      WARPWATCH_DASHBOARD_URL: ${WARPWATCH_DASHBOARD_URL:-http://127.0.0.1:8741}
    networks: [database, ray]
    ports:
      - ${WARPWATCH_PUBLISH:-127.0.0.1:8740}:8740
      - ${WARPWATCH_PUBLISH_DASHBOARD:-127.0.0.1:8741}:8741
    volumes: [server:/state]
    depends_on:
      migrate: {condition: service_completed_successfully}
      head: {condition: service_healthy}
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - -c
        - import httpx; httpx.get('http://127.0.0.1:8740/healthz', trust_env=False).raise_for_status()

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    hostname: gpu-worker
    command: [warpwatch, worker, --head, "head:6379", --cpu-workers, "0"]
    volumes: [gpu-worker:/state]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  cpu-worker:
    <<: *worker
    profiles: [cpu]
    hostname: cpu-worker
    command: [warpwatch, worker, --head, "head:6379", --gpus, "0"]
    volumes: [cpu-worker:/state]

networks:
  database: {internal: true}
  ray: {}

volumes:
  postgres: {}
  server: {}
  gpu-worker: {}
  cpu-worker: {}
