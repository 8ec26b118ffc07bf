# From the top of the repository: docker build -f dist/Dockerfile -t waypost:0.2.0 .
FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out

FROM eclipse-temurin:17-jdk AS agent
WORKDIR /source
COPY . .
RUN agent/build

FROM debian:trixie-slim
# The user and the home directory are those of the apache/rocketmq image, so that its volumes fit.
RUN groupadd --gid 3000 rocketmq \
    && useradd --uid 3000 --gid 3000 --create-home rocketmq \
    && install -d -o 3000 -g 3000 /home/rocketmq/namesrv /home/rocketmq/logs /home/rocketmq/store
# rocketmq-operator mounts its volumes there.
RUN chmod 711 /root
COPY --from=build /out/bin/waypost /usr/local/bin/
COPY --from=agent /source/target/waypost-agent.jar /usr/local/share/
COPY --chmod=755 dist/mqnamesrv dist/entrypoint dist/healthcheck /usr/local/bin/
RUN ln -s mqnamesrv /usr/local/bin/mqcontroller
USER 3000:3000
ENV HOME=/home/rocketmq
# Compose files say `command: sh mqnamesrv`, which looks in the working directory.
WORKDIR /usr/local/bin
EXPOSE 9876 9878
HEALTHCHECK --interval=10s --timeout=10s --start-period=40s CMD ["healthcheck"]
ENTRYPOINT ["entrypoint"]
