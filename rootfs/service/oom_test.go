package service

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func counter(container string, kills *uint64, queue *oomQueue) *oomCounter {
	return &oomCounter{container: container, count: func() uint64 { return *kills }, queue: queue}
}

func TestExitWaitsUntilItsOOMIsHandled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, start := newOOMQueue(), time.Now()
		settled := make(chan struct{}, 1)
		go func() {
			counter("hog", new(uint64(1)), queue).settle()
			settled <- struct{}{}
		}()
		id, err := queue.next(t.Context())
		require.NoError(t, err)
		require.Equal(t, "hog", id)
		counter("sidecar", new(uint64(0)), queue).settle()
		synctest.Wait()
		require.Empty(t, settled)

		go func() { _, _ = queue.next(t.Context()) }()
		<-settled
		require.Zero(t, time.Since(start))
	})
}

func TestKillsThatNobodyAsksFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue, start := newOOMQueue(), time.Now()
		var kills uint64
		hog := counter("hog", &kills, queue)
		for range 3 {
			kills++
			hog.check()
		}
		hog.settle()
		require.Equal(t, oomPatience, time.Since(start))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		id, err := queue.next(ctx)
		require.NoError(t, err)
		require.Equal(t, "hog", id)
		hog.check()
		_, err = queue.next(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
