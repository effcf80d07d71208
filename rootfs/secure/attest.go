package secure

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/rootfs/report"
)

// What each container has in AttestDir. The program is the agent's, which then acts as Attest.
const (
	AttestDir     = "/dev/skerry"
	AttestProgram = "attest"
	attestSocket  = "socket"
)

// answer follows a report.Claim on the socket. Both are JSON.
type answer struct {
	Report *report.Report `json:"report,omitempty"`
	Error  string         `json:"error,omitempty"`
}

// desk is where one container asks for reports. Having its own is what proves its name.
type desk struct {
	dir      string
	listener net.Listener
}

func (w *Witness) openDesk(stateDir, container string) (_ *desk, err error) {
	d := &desk{}
	if d.dir, err = os.MkdirTemp(stateDir, "attest"); err != nil {
		return nil, err
	}
	socket := filepath.Join(d.dir, attestSocket)
	if d.listener, err = net.Listen("unix", socket); err != nil {
		return nil, errors.Join(err, os.Remove(d.dir))
	}
	err = errors.Join(os.Chmod(d.dir, 0o755), os.Chmod(socket, 0o666), os.WriteFile(filepath.Join(d.dir, AttestProgram), nil, 0))
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	go func() {
		for {
			client, err := d.listener.Accept()
			if err != nil {
				return
			}
			// One at a time, so a container cannot use up the agent's memory.
			w.serve(client, container)
		}
	}()
	return d, nil
}

func (w *Witness) serve(client net.Conn, container string) {
	const longestEscape = len(`\u0000`)
	defer client.Close()
	var claim report.Claim
	var reply answer
	err := errors.Join(client.SetDeadline(time.Now().Add(time.Minute)),
		json.NewDecoder(io.LimitReader(client, int64(longestEscape*report.MaxClaim+100))).Decode(&claim))
	if err == nil {
		claim.Container = container
		reply.Report, err = w.report(claim)
	}
	if err != nil {
		reply.Error = err.Error()
	}
	_ = json.NewEncoder(client).Encode(reply) // A client that has left needs no answer.
}

func (d *desk) mounts(program string) []*protocol.Mount {
	options := []string{"bind", "ro", "nosuid", "nodev"}
	return []*protocol.Mount{
		{Type: "bind", Source: d.dir, Destination: AttestDir, Options: options},
		{Type: "bind", Source: program, Destination: filepath.Join(AttestDir, AttestProgram), Options: options},
	}
}

func (d *desk) close() error { return errors.Join(d.listener.Close(), os.RemoveAll(d.dir)) }

// Attest is the command with which a container gets a report.
func Attest(dir string, args []string, out io.Writer) error {
	if len(args) < 1 || len(args) > 2 || args[0] == "--help" {
		return fmt.Errorf("usage: %s/%s NONCE [KEY]", AttestDir, AttestProgram)
	}
	claim := report.Claim{Nonce: args[0], Key: append(args, "")[1]}
	if err := claim.Check(); err != nil {
		return err
	}
	agent, err := net.Dial("unix", filepath.Join(dir, attestSocket))
	if err != nil {
		return err
	}
	defer agent.Close()
	var reply answer
	if err := json.NewEncoder(agent).Encode(claim); err != nil {
		return err
	}
	if err := json.NewDecoder(agent).Decode(&reply); err != nil {
		return fmt.Errorf("the agent has not answered: %w", err)
	}
	if reply.Report == nil {
		return errors.New(reply.Error)
	}
	return json.NewEncoder(out).Encode(reply.Report)
}
