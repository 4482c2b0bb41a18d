# From the top of the repository: docker build -f deploy/Dockerfile -t postern .

FROM rust:1.94-trixie AS build
WORKDIR /source
COPY . .
# Every node must match a pattern alike, whatever PCRE2 its system has.
ENV PCRE2_SYS_STATIC=1
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,target=/source/target,sharing=locked \
    cargo build --release --locked -p postern && cp target/release/postern /postern

FROM debian:trixie-slim
# The authorities are for TLS to the database, and curl is for health checks.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 postern \
    && useradd --uid 10001 --gid postern --home-dir /var/lib/postern --shell /usr/sbin/nologin postern \
    && install -d -o postern -g postern -m 700 /var/lib/postern
COPY --from=build /postern /usr/local/bin/postern

# A number, since Kubernetes cannot tell from a name that it is not root.
USER 10001:10001
# With these addresses, a node refuses to start without POSTERN_ADMIN_PASSWORD.
# The image has no PostgreSQL, so it needs POSTERN_DATABASE_URL too.
ENV POSTERN_DATA_DIR=/var/lib/postern \
    POSTERN_NATIVE_ADDR=0.0.0.0:5678 \
    POSTERN_AMQP_ADDR=0.0.0.0:5672 \
    POSTERN_HTTP_ADDR=0.0.0.0:7800 \
    POSTERN_MANAGEMENT_ADDR=0.0.0.0:15672 \
    POSTERN_METRICS_ADDR=0.0.0.0:15692 \
    POSTERN_PEER_ADDR=0.0.0.0:25672
VOLUME /var/lib/postern
EXPOSE 5678 5672 7800 15672 15692 25672
ENTRYPOINT ["postern"]
CMD ["serve"]
