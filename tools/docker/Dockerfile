# An image that takes the place of tensorflow/serving. Build it from the top of the repository:
#
#   docker build -f tools/docker/Dockerfile -t chainrt .
#   docker run -p 8501:8501 -v /path/to/versions:/models/demo -e MODEL_NAME=demo chainrt

FROM rust:1.95-bookworm AS build
WORKDIR /chainrt
COPY . .
RUN cargo build --release --locked --bin chainrt

FROM debian:bookworm-slim
COPY --from=build /chainrt/target/release/chainrt /usr/bin/
COPY tools/docker/tensorflow_model_server tools/docker/tf_serving_entrypoint.sh /usr/bin/
ENV MODEL_BASE_PATH=/models MODEL_NAME=model
EXPOSE 8500 8501
ENTRYPOINT ["/usr/bin/tf_serving_entrypoint.sh"]
