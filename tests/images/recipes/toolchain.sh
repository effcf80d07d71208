# shellcheck shell=bash
# Bash and the usual filters, make and gcc.

base() {
	local root=$1
	extract bash,dash,coreutils,findutils,grep,gzip,mawk,sed,make,gcc,libc6-dev "$root"
	add_accounts "$root"
	# No workload opens these: link-time optimisation, sanitizers, static C libraries and other linkers.
	rm -r "$root"/usr/lib/*/gconv "$root"/usr/lib/gcc/*/*/{lto1,lib*san*}
	rm -f "$root"/usr/bin/*{lto-dump*,gold,dwp} "$root"/usr/lib/*/lib{*san.so*,gprofng*,c.a,m-*.a,mvec.a}
}

top() {
	cp -r "$SKERRY_ROOT/tests/programs/hpc/toolchain" "$1/workloads"
}
