# Kafka, PostgreSQL, Grafana and keepup's four roles. docs/deployment.md lists the variables.
name: keepup

x-role: &role
  build: .
  restart: on-failure:10
  environment:
    KEEPUP_KAFKA: kafka:19092
    KEEPUP_DB: postgresql://keepup@postgres:5432/keepup
    KEEPUP_STREAM: ${STREAM:-hansard}
    KEEPUP_PAIR: ${PAIR:-en-fr}
    KEEPUP_MODEL: ${MODEL:-google-t5/t5-small}
    KEEPUP_STRATEGY: ${STRATEGY:-hybrid}
    KEEPUP_STAGE: ${STAGE:-3000}
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  volumes:
    - runs:/runs
    - models:/home/keepup/.cache
    - ${DATA:-./keepup}:/data:ro
  depends_on:
    kafka: {condition: service_healthy}
    postgres: {condition: service_healthy}

x-health: &health
  interval: 10s
  timeout: 20s
  retries: 6
  start_period: 60s

services:
  produce:
    <<: *role
    command: [produce, "/data/${INPUT:-demo.tsv}", --speed, "${SPEED:-3600}", --run, /runs/produce]

  cut:
    <<: *role
    restart: unless-stopped
    command: [cut, --run, /runs/cut]
    healthcheck: {<<: *health, test: [CMD, keepup, status, --run, /runs/cut]}

  train:
    <<: *role
    restart: unless-stopped
    command: [train, --run, /runs/train]
    healthcheck: {<<: *health, start_period: 10m, test: [CMD, keepup, status, --run, /runs/train]}

  record:
    <<: *role
    restart: unless-stopped
    command: [record, --run, /runs/record]
    healthcheck: {<<: *health, test: [CMD, keepup, status, --run, /runs/record]}

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  postgres:
    image: postgres:17
    restart: unless-stopped
    ports: ["127.0.0.1:54329:5432"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./services/grafana-role.sql:/docker-entrypoint-initdb.d/grafana-role.sql:ro
    environment:
      POSTGRES_USER: keepup
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      READER_PASSWORD: ${READER_PASSWORD:?set it in .env}
    healthcheck: {<<: *health, test: [CMD, pg_isready, -h, 127.0.0.1, -U, keepup]}

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./dashboards/provisioning:/etc/grafana/provisioning:ro
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/keepup/keepup.json
      READER_PASSWORD: ${READER_PASSWORD:?set it in .env}
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck: {<<: *health, test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]}

volumes: {kafka: {}, postgres: {}, grafana: {}, runs: {}, models: {}}
