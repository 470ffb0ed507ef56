#!/bin/sh
# The user's arguments come last, so that they override these. The server replaces the shell, and so gets SIGTERM.
exec tensorflow_model_server --port=8500 --rest_api_port=8501 \
    --model_name="${MODEL_NAME:-model}" --model_base_path="${MODEL_BASE_PATH:-/models}/${MODEL_NAME:-model}" "$@"
