package dev

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

// uplinkPipe is a named pipe that the supervisor keeps open while it lives.
const uplinkPipe = "uplink.pipe"

func (c *cluster) holdUplinkPipe() (*os.File, error) {
	if err := syscall.Mkfifo(c.path(uplinkPipe), 0o600); err != nil {
		return nil, err
	}
	return os.OpenFile(c.path(uplinkPipe), os.O_RDWR, 0)
}

// startUplink attaches slirp4netns to the bridge. It must run outside the
// namespace, and ends when the supervisor closes its end of the uplinkPipe.
func (c *cluster) startUplink(context.Context) error {
	path, err := findTool("slirp4netns")
	if err != nil {
		return err
	}
	lifeline, err := os.OpenFile(c.path(uplinkPipe), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer lifeline.Close()
	ready, readyWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	command := exec.Command(path, "--exit-fd=3", "--ready-fd=4", "--disable-host-loopback",
		"--cidr", nodeNetwork.String(), strconv.Itoa(c.supervisorPID()), uplinkTap)
	command.ExtraFiles = []*os.File{lifeline, readyWriter}
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	logPath := c.path("slirp4netns.log")
	if err := errors.Join(startLogged(command, logPath), readyWriter.Close()); err != nil {
		return err
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("slirp4netns did not start: %s", tail(logPath, 5))
	}
	return nil
}
