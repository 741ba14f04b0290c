# Holdfast's image: the operator and the agent, both static, and nothing else.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY scripts/cargo-static scripts/
COPY crates crates
RUN scripts/cargo-static build --release --locked --bin holdfast --bin holdfast-agent \
    && mkdir /image \
    && cp target/*/release/holdfast target/*/release/holdfast-agent /image/

FROM scratch
COPY --from=build /image/ /
COPY LICENSE /
USER 65532:65532
ENTRYPOINT ["/holdfast"]
