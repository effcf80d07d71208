#!/bin/bash
# Runs the example pod on an emulated cluster of its own, and prints its log.

# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$SKERRY_ROOT"
export SKERRY_DEV_CLUSTER=demo

# "kubectl wait" can wait for only one of the two final phases.
final_phase() {
	local phase deadline=$((SECONDS + 300))
	while ((SECONDS < deadline)); do
		phase=$(bin/skerry dev kubectl get pod pi --output 'jsonpath={.status.phase}')
		[[ $phase == Succeeded || $phase == Failed ]] && break
		sleep 1
	done
	echo "$phase"
}

bin/skerry dev down
dev up --arch "${ARCH:-amd64}"
trap 'bin/skerry dev down' EXIT
dev load build/pi.tar
dev kubectl apply -f examples/pi/pod.yaml
say "Waiting for the pod to end"
phase=$(final_phase)
if [[ $phase != Succeeded ]]; then
	dev kubectl describe pod pi
	dev kubectl logs pi || true
	die "the pod did not succeed: its phase is $phase"
fi
dev kubectl logs pi
say "Done. For a cluster that stays up, run 'bin/skerry dev up'."
