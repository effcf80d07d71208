package protocol

import "github.com/opencontainers/runtime-spec/specs-go"

const anyDevice = -1

// FromResources converts the limits that a guest can enforce. It has neither swap nor writable disks.
func FromResources(r *specs.LinuxResources) *LinuxResources {
	if r == nil {
		return nil
	}
	resources := &LinuxResources{
		Devices: each(r.Devices, func(d specs.LinuxDeviceCgroup) *LinuxDeviceCgroup {
			return &LinuxDeviceCgroup{
				Allow: d.Allow, Type: d.Type, Access: d.Access,
				Major: required(d.Major, anyDevice), Minor: required(d.Minor, anyDevice),
			}
		}),
	}
	if m := r.Memory; m != nil {
		resources.Memory = &LinuxMemory{Limit: required(m.Limit, 0), Reservation: required(m.Reservation, 0)}
	}
	if c := r.CPU; c != nil {
		resources.CPU = &LinuxCPU{
			Shares: required(c.Shares, 0), Quota: required(c.Quota, 0), Period: required(c.Period, 0),
			Cpus: c.Cpus, Mems: c.Mems,
		}
	}
	if r.Pids != nil {
		resources.Pids = &LinuxPids{Limit: required(r.Pids.Limit, 0)}
	}
	return resources
}

// OCI undoes FromResources, but never returns nil.
func (r *LinuxResources) OCI() *specs.LinuxResources {
	resources := &specs.LinuxResources{
		Devices: each(r.GetDevices(), func(d *LinuxDeviceCgroup) specs.LinuxDeviceCgroup {
			return specs.LinuxDeviceCgroup{
				Allow: d.Allow, Type: d.Type, Access: d.Access,
				Major: optional(d.Major, anyDevice), Minor: optional(d.Minor, anyDevice),
			}
		}),
	}
	if m := r.GetMemory(); m != nil {
		resources.Memory = &specs.LinuxMemory{Limit: optional(m.Limit, 0), Reservation: optional(m.Reservation, 0)}
	}
	if c := r.GetCPU(); c != nil {
		resources.CPU = &specs.LinuxCPU{
			Shares: optional(c.Shares, 0), Quota: optional(c.Quota, 0), Period: optional(c.Period, 0),
			Cpus: c.Cpus, Mems: c.Mems,
		}
	}
	if limit := r.GetPids().GetLimit(); limit != 0 {
		resources.Pids = &specs.LinuxPids{Limit: &limit}
	}
	return resources
}
