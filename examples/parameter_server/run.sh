#!/bin/sh
# Three processes learn y = 2a - 3b. Usage: run.sh [PORT], with CHAINRT naming the command if it is not installed.
set -eu
here=$(dirname "$0")
address="127.0.0.1:${1:-8600}"
chainrt=${CHAINRT:-chainrt}

"$chainrt" run "$here/server.mlir" --allow-network --input "address=$address" --stay &
server=$!
trap 'kill $server' EXIT

work() { "$chainrt" run "$here/worker.mlir" --allow-network --input "address=$address" --input "x=$1" --input "y=$2"; }
work '[[1,0],[1,1]]' '[[2],[-1]]' &
worker=$!
work '[[0,1],[2,1]]' '[[-3],[1]]'
wait $worker
