# This file has not been built or tested. docs/reference/install.md says how it is meant to be used.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin tacit && strip target/release/tacit

# The Helm chart needs a shell and coreutils in the image, to put the key in place.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 65532 tacit \
    && useradd --uid 65532 --gid tacit --home-dir /var/lib/tacit --shell /usr/sbin/nologin tacit \
    && install -d -o tacit -g tacit -m 700 /var/lib/tacit /var/lib/tacit/home
COPY --from=build /source/target/release/tacit /usr/local/bin/tacit
COPY LICENSE /usr/share/doc/tacit/copyright

# Kubernetes can tell that a user is not root only from a number.
USER 65532:65532
ENV TACIT_HOME=/var/lib/tacit/home TACIT_CACHE=/var/lib/tacit/cache
WORKDIR /var/lib/tacit
VOLUME /var/lib/tacit
EXPOSE 6379
ENTRYPOINT ["tacit"]
CMD ["--help"]
