#!/bin/bash
# Runs examples/in-situ on an emulated cluster of its own, and saves a picture as build/in-situ.png.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$SKERRY_ROOT"
export SKERRY_DEV_CLUSTER=demo
arch=${ARCH:-amd64}
# By this step the waves have crossed the tank.
good_frame=500

# good_picture POD waits for a picture of the whole pattern, and prints its path in the pod.
good_picture() {
	local path deadline=$((SECONDS + 300))
	while ((SECONDS < deadline)); do
		# There is no log until the container has started.
		path=$(bin/skerry dev kubectl logs "$1" --container analytics --tail 1 2>/dev/null |
			awk -v good=$good_frame '$1 == "frame" && $2 >= good && $4 == "whole:" { print $5 }') || true
		[[ -n $path ]] && echo "$path" && return
		sleep 2
	done
	dev kubectl describe pods >&2
	dev kubectl logs "$1" --all-containers --tail 20 >&2 || true
	die "$1 drew no picture of frame $good_frame or later"
}

examples/in-situ/build.sh "$arch" "build/$arch"
bin/skerry dev down
dev up --arch "$arch"
trap 'bin/skerry dev down' EXIT
dev load "build/$arch/in-situ-solver.tar"
dev load "build/$arch/in-situ-analytics.tar"
dev kubectl apply -f examples/in-situ/
say "Waiting for pictures"
for pod in in-situ-analytics in-situ-sidecar; do
	picture=$(good_picture $pod)
	dev kubectl logs $pod --all-containers --prefix --tail 3
done
dev kubectl exec in-situ-sidecar --container analytics -- cat "$picture" >build/in-situ.png.new </dev/null
mv build/in-situ.png.new build/in-situ.png
dev exec -- skerry xemem ls
say "Done. The picture is build/in-situ.png."
