package door

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const token = "the right token"

// dial connects to a new door.
func dial(t *testing.T) net.Conn {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() { _ = Serve(listener, []byte(token)) }()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

func start(t *testing.T, request Request) *Session {
	t.Helper()
	session, err := Start(dial(t), []byte(token), request)
	if err != nil {
		t.Fatal(err)
	}
	return session
}

func shell(script string) Request { return Request{Args: []string{"sh", "-c", script}} }

type result struct {
	stdout, stderr string
	code           int
}

func finish(t *testing.T, session *Session, stdin io.Reader) result {
	t.Helper()
	var stdout, stderr strings.Builder
	code, err := session.Wait(stdin, &stdout, &stderr)
	if err != nil {
		t.Error(err)
	}
	return result{stdout.String(), stderr.String(), code}
}

// converse runs a session in the background, and returns its lines and its exit code.
func converse(session *Session, stdin io.Reader) (*bufio.Scanner, <-chan int) {
	reader, writer := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		code, err := session.Wait(stdin, writer, io.Discard)
		writer.CloseWithError(err)
		exit <- code
	}()
	return bufio.NewScanner(reader), exit
}

func expectLine(t *testing.T, lines *bufio.Scanner, want string) {
	t.Helper()
	if !lines.Scan() || lines.Text() != want {
		t.Fatalf("got line %q (%v), want %q", lines.Text(), lines.Err(), want)
	}
}

func endless() io.Reader { return rand.NewChaCha8([32]byte{1}) }

func TestStreamsAndExitCodes(t *testing.T) {
	for script, want := range map[string]result{
		"cat; printf oops >&2; exit 7": {"input", "oops", 7},
		"kill -SEGV $$":                {"", "", 139},
	} {
		if got := finish(t, start(t, shell(script)), strings.NewReader("input")); got != want {
			t.Errorf("%s: got %+v, want %+v", script, got, want)
		}
	}
}

func TestBackgroundProcessOutlivesTheSession(t *testing.T) {
	got := finish(t, start(t, shell("sleep 100 & printf $!")), strings.NewReader(""))
	pid, err := strconv.Atoi(got.stdout)
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Errorf("the background process has gone: %v", err)
	}
}

func TestCommandsThatCannotStart(t *testing.T) {
	for program, want := range map[string]int{"no-such-program": 127, "/no/such/file": 127, "/dev/null": 126} {
		got := finish(t, start(t, Request{Args: []string{program}}), endless())
		if got.code != want || !strings.Contains(got.stderr, program) {
			t.Errorf("%s: got %+v, want code %d and its name", program, got, want)
		}
	}
}

func TestConcurrentSessionsCarryBinaryDataIntact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var sessions sync.WaitGroup
	for range 8 {
		data, _ := io.ReadAll(io.LimitReader(endless(), random.Int64N(4*stdinWindow*chunkSize)))
		session := start(t, shell("cat"))
		sessions.Go(func() {
			if got := finish(t, session, bytes.NewReader(data)); got.stdout != string(data) {
				t.Errorf("sent %d bytes, and got %d others", len(data), len(got.stdout))
			}
		})
	}
	sessions.Wait()
}

func TestUnreadInputLosesNoOutput(t *testing.T) {
	const size = 5_000_000
	got := finish(t, start(t, shell(fmt.Sprintf("head -c %d /dev/zero", size))), endless())
	if len(got.stdout) != size || got.code != 0 {
		t.Errorf("got %d bytes and code %d", len(got.stdout), got.code)
	}
}

func TestSignalOvertakesUnreadInput(t *testing.T) {
	session := start(t, shell("trap 'exit 42' USR1; sleep 0.3; echo ready; while :; do sleep 0.05; done"))
	lines, exit := converse(session, endless())
	expectLine(t, lines, "ready")
	session.Signal(syscall.SIGUSR1)
	if code := <-exit; code != 42 {
		t.Errorf("exit code %d, want 42", code)
	}
}

func TestTerminalResizesAndInterrupts(t *testing.T) {
	request := shell("stty -echo; echo $TERM $(stty size); read _; exec sh -c 'stty size; exec sleep 60'")
	request.Terminal, request.Term = &WindowSize{Rows: 10, Columns: 20}, "vt100"
	session := start(t, request)
	keys, keyboard := io.Pipe()
	defer keyboard.Close()
	lines, exit := converse(session, keys)
	expectLine(t, lines, "vt100 10 20")
	session.Resize(WindowSize{Rows: 30, Columns: 40})
	fmt.Fprint(keyboard, "\n")
	expectLine(t, lines, "30 40")
	time.Sleep(500 * time.Millisecond)
	fmt.Fprint(keyboard, "\x03")
	if code := <-exit; code != 130 {
		t.Errorf("exit code %d, want 130", code)
	}
}

func TestVanishedClientEndsItsCommand(t *testing.T) {
	session := start(t, shell("echo $$; exec sleep 60"))
	lines, _ := converse(session, strings.NewReader(""))
	lines.Scan()
	pid, err := strconv.Atoi(lines.Text())
	if err != nil {
		t.Fatal(err)
	}
	session.conn.Close()
	for closed := time.Now(); syscall.Kill(pid, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if time.Since(closed) > 20*time.Second {
			t.Fatal("the command is still running")
		}
	}
}

func TestWrongTokenRunsNothing(t *testing.T) {
	trace := filepath.Join(t.TempDir(), "trace")
	// The refusal may reach the client while it still sends, or afterwards.
	session, err := Start(dial(t), []byte("the wrong token"), Request{Args: []string{"touch", trace}})
	if err == nil {
		_, err = session.Wait(strings.NewReader(""), io.Discard, io.Discard)
	}
	if err == nil {
		t.Error("the door answered")
	}
	if _, err := os.Stat(trace); err == nil {
		t.Error("the command ran")
	}
}
