# echo "POSTGRES_PASSWORD=$(openssl rand -hex 16)" > .env
# echo "FORESHOCK_CONSOLE_TOKEN=$(openssl rand -hex 24)" >> .env
# docker compose up --detach --scale worker=2
# TRACE=/path/to/trace CLUSTER=name docker compose run --rm replay
# KUBECONFIG_FILE=/path/to/kubeconfig CLUSTER=name docker compose --profile kubernetes up --detach
name: foreshock

x-foreshock: &foreshock
  build: .
  init: true
  environment: &settings
    FORESHOCK_KAFKA: kafka:29092
    FORESHOCK_DATABASE_URL: postgresql://foreshock@postgres:5432/foreshock
    PGPASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
    FORESHOCK_PARTITIONS: ${FORESHOCK_PARTITIONS:-4}
    FORESHOCK_RETENTION_DAYS: ${FORESHOCK_RETENTION_DAYS:-}
    FORESHOCK_ALERTS: ${FORESHOCK_ALERTS:-}
    FORESHOCK_PROBE_ADDRESS: 0.0.0.0:9464 # on Compose's own network; it is not published
    FORESHOCK_CONSOLE_URL: ${FORESHOCK_CONSOLE_URL:-http://127.0.0.1:${CONSOLE_PORT:-8750}}
  volumes:
    - compiled:/home/foreshock/compiled
  depends_on:
    migrate:
      condition: service_completed_successfully

x-long-running: &long-running
  <<: *foreshock
  restart: unless-stopped
  stop_grace_period: 40s
  healthcheck: &healthcheck
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9464/healthz')"]
    interval: 10s
    start_period: 60s

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:29092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${KAFKA_PORT:-9092},INTERNAL://kafka:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:29092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, -c, shared_buffers=512MB, -c, max_wal_size=4GB, -c, max_locks_per_transaction=1024, -c, jit=off]
    shm_size: 512m
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    environment:
      POSTGRES_USER: foreshock
      POSTGRES_DB: foreshock
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put POSTGRES_PASSWORD in .env}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, foreshock]
      interval: 5s
      start_period: 30s

  migrate:
    <<: *foreshock
    command: [db, migrate]
    depends_on:
      kafka:
        condition: service_healthy
      postgres:
        condition: service_healthy

  worker:
    <<: *long-running
    command: [worker]

  intake:
    <<: *long-running
    command: [intake]

  notify:
    <<: *long-running
    command: [notify, --optional]
    environment:
      <<: *settings
      FORESHOCK_ALERTMANAGER: ${FORESHOCK_ALERTMANAGER:-}
      FORESHOCK_WEBHOOK: ${FORESHOCK_WEBHOOK:-}
      FORESHOCK_SLACK: ${FORESHOCK_SLACK:-}
      FORESHOCK_NOTIFY_REPLAYED: ${FORESHOCK_NOTIFY_REPLAYED:-}

  console:
    <<: *long-running
    command: [console]
    ports:
      - 127.0.0.1:${CONSOLE_PORT:-8750}:8750
    environment:
      <<: *settings
      FORESHOCK_CONSOLE_ADDRESS: 0.0.0.0:8750
      FORESHOCK_CONSOLE_TOKEN: ${FORESHOCK_CONSOLE_TOKEN:-} # without one it refuses to start, and the rest runs
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8750/healthz')"]

  kubernetes:
    <<: *long-running
    profiles: [kubernetes]
    command: [watch, kubernetes, --alone, --kubeconfig, /kubeconfig, --cluster, "${CLUSTER:-kubernetes}"]
    volumes:
      - ${KUBECONFIG_FILE:-./kubeconfig}:/kubeconfig:ro

  replay:
    <<: *foreshock
    profiles: [replay]
    command: [replay, /trace, --cluster, "${CLUSTER:-trace}"]
    volumes:
      - compiled:/home/foreshock/compiled
      - ${TRACE:-./trace}:/trace:ro

volumes:
  compiled:
  kafka:
  postgres:
