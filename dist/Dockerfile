# From the top of the repository: docker build -f dist/Dockerfile -t waypost:0.1.0 .
FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out && strip /out/bin/waypost

FROM debian:trixie-slim
# The user and the home directory are those of the apache/rocketmq image, so that its volumes fit.
RUN groupadd --gid 3000 rocketmq \
    && useradd --uid 3000 --gid 3000 --create-home rocketmq \
    && install -d -o 3000 -g 3000 /home/rocketmq/namesrv /home/rocketmq/logs
COPY --from=build /out/bin/waypost /usr/local/bin/
COPY --chmod=755 dist/mqnamesrv /usr/local/bin/
USER 3000:3000
ENV HOME=/home/rocketmq
# Compose files say `command: sh mqnamesrv`, which looks in the working directory.
WORKDIR /usr/local/bin
EXPOSE 9876
CMD ["sh", "mqnamesrv"]
