package service

import (
	"context"
	"sync"
	"time"

	"skerry.io/skerry/rootfs/protocol"
)

// oomPatience bounds how long an exit waits for a shim that does not ask for OOM events.
const oomPatience = 5 * time.Second

func (a *agent) GetOOMEvent(ctx context.Context, _ *protocol.GetOOMEventRequest) (*protocol.OOMEvent, error) {
	id, err := a.ooms.next(ctx)
	return &protocol.OOMEvent{ContainerId: id}, err
}

// An oomCounter turns a container's count of kills into events.
type oomCounter struct {
	container string
	count     func() uint64
	queue     *oomQueue

	mu     sync.Mutex
	seen   uint64
	latest *oomEvent
}

// check queues an event if the count has grown. It returns the latest event, if there is any.
func (o *oomCounter) check() *oomEvent {
	o.mu.Lock()
	defer o.mu.Unlock()
	if kills := o.count(); kills > o.seen {
		o.seen, o.latest = kills, o.queue.add(o.container)
	}
	return o.latest
}

// settle returns when the shim has dealt with every kill so far. containerd calls an exit OOMKilled
// only if it has heard of the kill before, and the replies to two calls could overtake each other.
func (o *oomCounter) settle() {
	if event := o.check(); event != nil {
		select {
		case <-event.handled:
		case <-time.After(oomPatience):
		}
	}
}

type oomEvent struct {
	container string
	handled   chan struct{} // closed when the shim, having got this event, asks for the next
}

type oomQueue struct {
	added chan struct{}

	mu        sync.Mutex
	pending   []*oomEvent // at most one for each container
	delivered *oomEvent
}

func newOOMQueue() *oomQueue {
	return &oomQueue{added: make(chan struct{}, 1)}
}

func (q *oomQueue) add(container string) *oomEvent {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, event := range q.pending {
		if event.container == container {
			return event
		}
	}
	event := &oomEvent{container: container, handled: make(chan struct{})}
	q.pending = append(q.pending, event)
	select {
	case q.added <- struct{}{}:
	default:
	}
	return event
}

func (q *oomQueue) next(ctx context.Context) (container string, err error) {
	for {
		if event := q.take(); event != nil {
			return event.container, nil
		}
		select {
		case <-q.added:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

func (q *oomQueue) take() *oomEvent {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.delivered != nil {
		close(q.delivered.handled)
		q.delivered = nil
	}
	if len(q.pending) > 0 {
		q.delivered, q.pending = q.pending[0], q.pending[1:]
	}
	return q.delivered
}
