# shellcheck shell=bash
# What examples/mpi runs: Open MPI, mpi4py and OpenSSH.

base() {
	local root=$1
	extract openmpi-bin,python3-mpi4py,openssh-server,openssh-client,dash,coreutils,libc-bin "$root"
	add_accounts "$root"
	echo sshd:x:100:65534::/run/sshd:/bin/false >>"$root/etc/passwd"
	mkdir -p "$root/run/sshd"
	link_open_mpi "$root"
	rm -r "$root"/usr/{share/perl,bin/perl*,lib/*/{gconv,perl,perl-base,libperl.*}}
	compile_python "$root"
}

top() { :; }
