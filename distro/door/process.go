package door

import (
	"errors"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// lingerTime is how long a stream may stay silent after the command has ended.
// It only matters when the command left a background process holding the stream.
const lingerTime = time.Second

// process is a command in a session of its own. On a terminal, stdin and stdout
// are the same file and stderr is nil.
type process struct {
	command        *exec.Cmd
	stdin          *os.File
	stdout, stderr *stream
	exited         atomic.Bool
}

type stream struct {
	file  *os.File
	owner *process
}

func (s *stream) Read(buffer []byte) (int, error) {
	for {
		last := s.owner.exited.Load()
		_ = s.file.SetReadDeadline(time.Now().Add(lingerTime))
		n, err := s.file.Read(buffer)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		// On a starved machine the deadline can pass with data waiting.
		if last && !s.readable() {
			return 0, err
		}
	}
}

func (s *stream) readable() (ready bool) {
	control(s.file, func(fd int) {
		waiting, err := unix.IoctlGetInt(fd, unix.TIOCINQ)
		ready = err == nil && waiting > 0
	})
	return ready
}

// control uses a file's descriptor without putting it in blocking mode, as Fd would.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}

func startProcess(request Request) (*process, error) {
	p := &process{command: exec.Command(request.Args[0], request.Args[1:]...)}
	start := p.startOnPipes
	if request.Terminal != nil {
		start = func() error { return p.startOnTerminal(*request.Terminal, request.Term) }
	}
	if err := start(); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *process) startOnPipes() error {
	childStdin, stdin, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childStdin.Close()
	p.stdin = stdin

	stdout, childStdout, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childStdout.Close()
	p.stdout = &stream{stdout, p}

	stderr, childStderr, err := os.Pipe()
	if err != nil {
		return err
	}
	defer childStderr.Close()
	p.stderr = &stream{stderr, p}

	p.command.Stdin, p.command.Stdout, p.command.Stderr = childStdin, childStdout, childStderr
	p.command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return p.command.Start()
}

func (p *process) startOnTerminal(size WindowSize, term string) error {
	p.command.Env = append(os.Environ(), "TERM="+term)
	terminal, err := pty.StartWithSize(p.command, &pty.Winsize{Rows: size.Rows, Cols: size.Columns})
	if err != nil {
		return err
	}
	// The pty package leaves the file blocking, and deadlines need it not to be.
	control(terminal, func(fd int) { _ = unix.SetNonblock(fd, true) })
	p.stdin, p.stdout = terminal, &stream{terminal, p}
	return nil
}

func (p *process) closeStdin() {
	if p.stderr != nil {
		_ = p.stdin.Close()
		return
	}
	const controlD = 4
	_, _ = p.stdin.Write([]byte{controlD})
}

func (p *process) resize(size WindowSize) {
	control(p.stdin, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
	})
}

func (p *process) wait() int {
	_ = p.command.Wait()
	p.exited.Store(true)
	status := p.command.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// hangUp tells a command that is still running that its client has gone.
func (p *process) hangUp() {
	if !p.exited.Load() {
		_ = syscall.Kill(-p.command.Process.Pid, syscall.SIGHUP)
	}
	p.close()
}

func (p *process) close() {
	_ = p.stdin.Close()
	for _, s := range []*stream{p.stdout, p.stderr} {
		if s != nil {
			_ = s.file.Close()
		}
	}
}
