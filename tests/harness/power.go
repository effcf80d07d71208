package harness

import (
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"
)

const (
	bootPatience = 10 * time.Minute
	// stopAllowance is the time in which a cluster stops, even one that is still booting.
	stopAllowance = 20 * time.Second
)

var (
	// mayBoot ends when the test binary is about to. A later cluster would be left running.
	mayBoot, forbidBoots = context.WithCancelCause(context.Background())
	// booting is held while "dev up" runs.
	booting      sync.Mutex
	timeoutWatch sync.Once
)

func up(args []string) ([]byte, error) {
	booting.Lock()
	defer booting.Unlock()
	ctx, cancel := context.WithTimeout(mayBoot, bootPatience)
	defer cancel()
	command := devCommand(ctx, args...)
	// Asked politely, it stops what it has started.
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = stopAllowance / 2
	output, err := command.CombinedOutput()
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return output, err
}

func down() {
	if output, err := devCommand(context.Background(), "down").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "cannot stop cluster %s: %v: %s\n", clusterName, err, output)
	}
}

// downForGood ends a boot that is under way, stops the cluster, and lets no other start.
func downForGood(reason string) {
	forbidBoots(fmt.Errorf("no cluster may start: %s", reason))
	booting.Lock()
	defer booting.Unlock()
	down()
}

// stopBeforeTimeout is needed because "go test" panics when its time is up, and runs no clean-up.
func stopBeforeTimeout(t testing.TB) {
	timed, ok := t.(*testing.T)
	if !ok {
		return
	}
	if deadline, ok := timed.Deadline(); ok {
		timeoutWatch.Do(func() {
			time.AfterFunc(time.Until(deadline)-stopAllowance, func() { downForGood("the tests are out of time; raise TIMEOUT") })
		})
	}
}
