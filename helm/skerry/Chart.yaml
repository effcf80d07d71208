apiVersion: v2
name: skerry
description: Run pods on a lightweight co-kernel or in its VMs, on cores and memory taken from Linux
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
keywords: [hpc, co-kernel, runtimeclass, device-plugin]
