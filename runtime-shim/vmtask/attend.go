package vmtask

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/bundle"
)

// attend carries the process's streams, and returns its exit status once its output is delivered.
func (p *process) attend() uint32 {
	g := p.guest
	if p.container.isSandbox() {
		<-p.killed.Done()
		return KilledStatus
	}
	calls, abandon := context.WithCancel(g.life)
	defer abandon()
	readers, forsake := context.WithCancel(context.Background())
	defer forsake()
	defer context.AfterFunc(p.killed, func() {
		time.AfterFunc(g.patience.brief, forsake)
		p.enforceKill(calls, abandon)
	})()

	go p.carryInput(calls)
	// Kata's agent forgets a process's output once it has told its exit.
	p.carryOutput(calls, readers)
	exit, err := g.agent.WaitProcess(calls, &protocol.WaitProcessRequest{ContainerId: p.container.ID, ExecId: p.id})
	// An answer that arrives as the VM ends does not count: output may have been lost before it.
	if err != nil || calls.Err() != nil {
		if calls.Err() == nil {
			g.fail(err)
		}
		p.explainCrash()
		return KilledStatus
	}
	abandon()
	p.flush(readers)
	return uint32(exit.Status)
}

// enforceKill sends SIGKILL. If that does not end a container, nothing but ending the VM will. An added
// process is not worth that, and is given up.
func (p *process) enforceKill(calls context.Context, abandon func()) {
	g := p.guest
	late := time.After(g.patience.kill)
	reason := fmt.Errorf("the guest did not answer SIGKILL within %v", g.patience.alive)
	if !errors.Is(p.signal(unix.SIGKILL, false, g.patience.alive), context.DeadlineExceeded) {
		reason = fmt.Errorf("the guest did not end a killed container within %v", g.patience.kill)
		select {
		case <-calls.Done():
		case <-late:
		}
	}
	if p.isFirst() && calls.Err() == nil {
		g.end(reason)
	}
	abandon()
}

// An error of signal need not mean trouble: the process may have just exited.
func (p *process) signal(signal unix.Signal, all bool, patience time.Duration) error {
	request := &protocol.SignalProcessRequest{ContainerId: p.container.ID, ExecId: p.id, Signal: uint32(signal)}
	if all {
		request.ExecId = ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_, err := ask(ctx, p.guest, "SignalProcess", p.guest.agent.SignalProcess, request)
	return err
}

// explainCrash writes where the container's owner will look.
func (p *process) explainCrash() {
	crash := p.guest.crash()
	if crash == nil {
		return
	}
	message, output := "skerry: "+crash.Error()+"\n", &p.streams.Errors
	if p.streams.Terminal {
		output = &p.streams.Output
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.guest.patience.brief)
	defer cancel()
	err := output.Write(ctx, []byte(message))
	if p.isFirst() {
		err = errors.Join(err, bundle.AddTerminationMessage(p.container.terminationLog, message))
	}
	p.container.warn(err)
	p.flush(ctx)
}
