FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 eventloom \
    && install --directory --owner eventloom --mode 700 /var/lib/eventloom
COPY --from=build /source/target/release/eventloom /usr/local/bin/
COPY packaging/container.toml /etc/eventloom/eventloom.toml
USER eventloom
WORKDIR /var/lib/eventloom
VOLUME /var/lib/eventloom
EXPOSE 7878
ENTRYPOINT ["eventloom"]
CMD ["serve", "--config", "/etc/eventloom/eventloom.toml"]
