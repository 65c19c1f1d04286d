FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/src/target \
    cargo build --release --locked --bins \
    && install -D -t /programs target/release/belayer target/release/belayer-runner

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/belayer --no-create-home belayer \
    && install -d -o belayer -g belayer -m 0700 /var/lib/belayer
COPY --from=build /programs/ /usr/local/bin/

USER 10001:10001
WORKDIR /var/lib/belayer
ENV BELAYER_DATA_DIR=/var/lib/belayer \
    BELAYER_LISTEN=0.0.0.0:8080 \
    BELAYER_PUBLIC_URL=http://localhost:8080
# Holds the generated secret key, without which the database is unusable.
VOLUME /var/lib/belayer
EXPOSE 8080
HEALTHCHECK --interval=10s --start-period=30s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/readyz"]
ENTRYPOINT ["belayer"]
CMD ["serve"]
