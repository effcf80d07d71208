//go:build e2e

package hpc

import "testing"

func TestPythonProcesses(t *testing.T) {
	prints(t, job(science, "python3", "/workloads/processes.py"),
		"cores 2 2", "fork 332833500", "forkserver 332833500", "spawn 332833500", "shared 1500 [1, 2, 3]",
		"piped True", "exit code 3", "terminated -15", "timed out", "not found")
}

func TestBashPipelines(t *testing.T) {
	prints(t, job(toolchain, "/workloads/pipelines.sh"),
		"sum 57442550", "y", "broken pipe 141 0", "common 4,5", "parallel 10,20,30,40,50,60", "coprocess answers",
		"NAMED PIPE", "trapped", "timeout 124", "stopped 147")
}

func TestMakeWithGCC(t *testing.T) {
	prints(t, job(toolchain, "make", "-j2", "--silent", "--file", "/workloads/project/Makefile"), "9592 primes")
}

func TestJVM(t *testing.T) {
	prints(t, job(java, "java", "--class-path", "/workloads", "Workload"),
		"cores 2", "threads 65536000", "null pointers 10", "stack overflow true", "mapped file written", "child 7")
}

func TestBusyBoxOnMusl(t *testing.T) {
	prints(t, job(musl, "/workloads/applets.sh"), "musl on 2 cores", "sum 57442550", "a", "b", "c", "trapped", "timeout 143")
}
