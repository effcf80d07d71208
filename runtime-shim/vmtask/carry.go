package vmtask

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"skerry.io/skerry/rootfs/protocol"
	"skerry.io/skerry/runtime-shim/streams"
)

// carryOutput returns when the guest has ended both streams. It holds one answer of the guest for each, so a
// slow reader slows the program. The first context ends the calls, and the second the wait for readers.
func (p *process) carryOutput(calls, readers context.Context) {
	request := &protocol.ReadStreamRequest{ContainerId: p.container.ID, ExecId: p.id, Len: protocol.MaxRead}
	carry := func(read func(context.Context, *protocol.ReadStreamRequest) (*protocol.ReadStreamResponse, error), output *streams.Output) {
		for {
			// Kata's agent ends a stream with an error.
			chunk, err := read(calls, request)
			if err != nil || len(chunk.Data) == 0 {
				return
			}
			if output.Write(readers, chunk.Data) != nil {
				output = &streams.Output{}
			}
		}
	}
	var carriers sync.WaitGroup
	if !p.streams.Terminal {
		carriers.Go(func() { carry(p.guest.agent.ReadStderr, &p.streams.Errors) })
	}
	carry(p.guest.agent.ReadStdout, &p.streams.Output)
	carriers.Wait()
}

// clientPatience is how long unread output delays an exit where the reader is a client, which may have left.
const clientPatience = 5 * time.Second

// flush waits for the readers to take all output. containerd reads that of a pod's containers, and comes
// back for it after a restart only if they still run.
func (p *process) flush(ctx context.Context) {
	if !p.isFirst() || p.container.ownsGuest() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, clientPatience)
		defer cancel()
	}
	p.streams.Output.Flush(ctx)
	p.streams.Errors.Flush(ctx)
}

// carryInput returns when the input ends, or the process does.
func (p *process) carryInput(calls context.Context) {
	agent := p.guest.agent
	if input := p.streams.Input; input != nil {
		defer input.Close()
		if _, err := io.Copy(inputWriter{calls, p}, input); err != nil {
			return
		}
	} else if p.streams.Terminal {
		// Closing a terminal's input would type the end of file.
		return
	}
	// This fails only if the process has gone.
	_, _ = agent.CloseStdin(calls, &protocol.CloseStdinRequest{ContainerId: p.container.ID, ExecId: p.id})
}

type inputWriter struct {
	calls context.Context
	*process
}

func (w inputWriter) Write(data []byte) (written int, err error) {
	for written < len(data) {
		rest := data[written:]
		taken, err := w.guest.agent.WriteStdin(w.calls, &protocol.WriteStreamRequest{ContainerId: w.container.ID, ExecId: w.id, Data: rest})
		if err != nil {
			return written, err
		}
		if taken.Len == 0 || int(taken.Len) > len(rest) {
			return written, errors.New("the guest has miscounted its input")
		}
		written += int(taken.Len)
	}
	return written, nil
}
