# Three nodes behind HAProxy, with PostgreSQL, Prometheus and Grafana. docs/deployment.md has the steps.
name: postern

x-node-environment: &node-environment
  POSTERN_PEERS: 1=postern-1:25672,2=postern-2:25672,3=postern-3:25672
  POSTERN_CLUSTER_SECRET: ${CLUSTER_SECRET:?what the nodes prove to each other}
  POSTERN_ADMIN_USER: admin
  POSTERN_ADMIN_PASSWORD: ${ADMIN_PASSWORD:?the first password of admin in Postern}
  POSTERN_DATABASE_URL: postgres://postern@postgres:5432/postern
  # Apart from the URL, where some characters would need escaping.
  PGPASSWORD: &database-password ${DATABASE_PASSWORD:?the password of postern in PostgreSQL}

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *confined
  # A node that is removed from the cluster exits 0, and must stay down. Any later start of it exits 1, hence the limit.
  restart: on-failure:10
  build: { context: .., dockerfile: deploy/Dockerfile }
  read_only: true
  # No node waits for another to be healthy: none is, until all three have started.
  depends_on:
    postgres: { condition: service_healthy }
  # For `up --wait` and `ps`. Docker does not restart a container for being unhealthy.
  healthcheck:
    test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:15692/readyz"]
    interval: 5s
    timeout: 3s
    start_period: 1m
  # A clean stop gives up after 18 s.
  stop_grace_period: 30s
  ulimits: { nofile: 65536 }

services:
  postern-1:
    <<: *node
    environment: { <<: *node-environment, POSTERN_NODE_ID: 1 }
    volumes: ["postern-1:/var/lib/postern"]

  postern-2:
    <<: *node
    environment: { <<: *node-environment, POSTERN_NODE_ID: 2 }
    volumes: ["postern-2:/var/lib/postern"]

  postern-3:
    <<: *node
    environment: { <<: *node-environment, POSTERN_NODE_ID: 3 }
    volumes: ["postern-3:/var/lib/postern"]

  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, --shared_buffers=256MB, --max_wal_size=2GB, --autovacuum_naptime=10s]
    environment:
      POSTGRES_USER: postern
      POSTGRES_PASSWORD: *database-password
    # Over TCP, since the server that first sets the database up answers on the socket.
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postern]
      interval: 2s
      start_period: 5m
    shm_size: 256m
    stop_grace_period: 1m
    volumes: ["postgres:/var/lib/postgresql"]

  haproxy:
    <<: *confined
    image: haproxy:3.2
    # Nothing here has TLS, so other machines are let in only on request.
    ports:
      - ${LISTEN_ON:-127.0.0.1}:5672:5672
      - ${LISTEN_ON:-127.0.0.1}:5678:5678
      - ${LISTEN_ON:-127.0.0.1}:7800:7800
      - ${LISTEN_ON:-127.0.0.1}:15672:15672
    # The image's own signal waits for clients to leave, and a broker's clients do not.
    stop_signal: SIGTERM
    ulimits: { nofile: 65536 }
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    # It has no login, so it stays on loopback.
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?the first password of admin in Grafana}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/postern.json
    ports: ["${LISTEN_ON:-127.0.0.1}:3000:3000"]
    volumes:
      - ./grafana/dashboard.json:/etc/grafana/dashboards/postern.json:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/postern.yml:ro
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/postern.yml:ro
      - grafana:/var/lib/grafana

volumes:
  postern-1:
  postern-2:
  postern-3:
  postgres:
  prometheus:
  grafana:
