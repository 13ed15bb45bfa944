# docker build -t tickd .
# docker run --init --stop-timeout 900 -v "$PWD/workspace:/workspace" -p 127.0.0.1:5050:5050 --user "$(id -u):$(id -g)" \
#   --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined tickd
#
# The three options let bubblewrap make namespaces and mount /proc. Without them commands get only the partial sandbox,
# and can read the workspace's secrets. `tickd check` says which is in force.
FROM rust:1-bookworm AS build
COPY . /src
RUN cargo install --locked --path /src --root /out

FROM debian:bookworm-slim
RUN apt-get update \
  && apt-get install -y --no-install-recommends bubblewrap ca-certificates curl git tzdata \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/bin/tickd /usr/local/bin/
USER 1000:1000
WORKDIR /workspace
EXPOSE 5050
ENTRYPOINT ["tickd"]
CMD ["start", "--host", "0.0.0.0"]
