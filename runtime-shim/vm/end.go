package vm

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/containerd/log"
	"golang.org/x/sys/unix"
)

// explanationPatience is how long a guest whose agent has hung up gets to panic, which tells more.
const explanationPatience = 5 * time.Second

// undo holds the steps that take back what has been set up.
type undo []func() error

func (u *undo) push(step func() error) { *u = append(*u, step) }

// run takes each step once, the newest first.
func (u *undo) run() (err error) {
	for _, step := range slices.Backward(*u) {
		err = errors.Join(err, step())
	}
	*u = nil
	return err
}

// Done is closed when the VM has ended for any reason, and has given back its enclave.
func (m *Machine) Done() <-chan struct{} { return m.done }

// Err tells why the VM has ended. It is nil while the VM runs, and if Close ended it.
func (m *Machine) Err() error {
	select {
	case <-m.done:
		return m.err
	default:
		return nil
	}
}

// Close ends the VM, and leaves nothing of it. It may be called at any time, and again.
// After a failure the record stays, so that Cleanup can finish the work.
func (m *Machine) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := errors.Join(m.end(nil), m.held.run()); err != nil {
		m.folder = nil
		return err
	}
	return m.folder.run()
}

// end needs mu. Only the first call counts.
func (m *Machine) end(cause error) error {
	if m.life.Err() != nil {
		return nil
	}
	m.die()
	m.err = cause
	defer close(m.done)
	return m.running.run()
}

// fail ends the VM. One failure brings on others, so the enclave's own reason outranks what was noticed.
func (m *Machine) fail(noticed error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.life.Err() != nil {
		return
	}
	if crash := m.crash(); crash != nil {
		noticed = crash
	}
	if err := m.end(noticed); err != nil {
		log.L.WithError(err).Warn("trouble while ending the VM")
	}
}

// crash returns the reason for which the enclave has stopped, or nil.
func (m *Machine) crash() error {
	if info, err := m.enclave.Info(); err == nil && info.Reason[0] != 0 {
		return errors.New(unix.ByteSliceToString(info.Reason[:]))
	}
	return nil
}

func (m *Machine) watchHolder() {
	m.fail(fmt.Errorf("its process on the node has ended (%s)", m.holder.Outcome()))
}

// watchEnclave does not rely on the back ends, which may be stuck. It closes the descriptor.
func (m *Machine) watchEnclave(guest *os.File) {
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(guest.Fd())}}, -1)
	}
	m.fail(errors.Join(errors.New("its enclave has stopped"), err, guest.Close()))
}

func (m *Machine) agentHungUp() {
	select {
	case <-m.done:
	case <-time.After(explanationPatience):
		m.fail(errors.New("the guest's agent has hung up"))
	}
}
