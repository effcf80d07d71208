#!/bin/bash
# Writes this folder's *.pb.go from its .proto files. go.mod pins the two plugins.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/../../scripts/lib.sh"

# gRPC's own package of protoc.
compiler=grpcio-tools==1.71.0
tools=$SKERRY_CACHE/tools/protoc-${compiler##*=}

install_protoc() {
	/usr/bin/python3 -m venv "$1" && "$1/bin/pip" install $compiler
}

cached "$tools" with_progress "Installing protoc" install_protoc
cd "$SKERRY_ROOT"
go build -o build/protoc/ google.golang.org/protobuf/cmd/protoc-gen-go github.com/containerd/ttrpc/cmd/protoc-gen-go-ttrpc
PATH=$PWD/build/protoc:$PATH "$tools/bin/python" -m grpc_tools.protoc --proto_path=. \
	--go_out=paths=source_relative:. --go-ttrpc_out=paths=source_relative:. rootfs/protocol/*.proto
