package harness

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"
)

// gdbStub is a connection to QEMU's debugger stub. The node stands still while it lasts.
type gdbStub struct {
	t       testing.TB
	conn    net.Conn
	replies *bufio.Reader
}

func (g gdbStub) ask(format string, args ...any) string {
	g.t.Helper()
	request, sum := fmt.Sprintf(format, args...), byte(0)
	for _, b := range []byte(request) {
		sum += b
	}
	_, err := fmt.Fprintf(g.conn, "+$%s#%02x", request, sum)
	for err == nil {
		var packet string
		packet, err = g.replies.ReadString('#')
		// The stub also says, unasked, that the node has stopped.
		if _, reply, _ := strings.Cut(packet, "$"); err == nil && !strings.HasPrefix(reply, "T02") {
			return strings.TrimSuffix(reply, "#")
		}
	}
	g.t.Fatalf("QEMU's debugger stub did not answer %q: %v", request, err)
	return ""
}

// registerNumber looks a system register up in the stub's description, which comes in pieces.
func (g gdbStub) registerNumber(name string) int {
	g.t.Helper()
	g.ask("qXfer:features:read:target.xml:0,7ff")
	var description strings.Builder
	for more := true; more; {
		piece := g.ask("qXfer:features:read:system-registers.xml:%x,7ff", description.Len())
		more = strings.HasPrefix(piece, "m")
		description.WriteString(piece[min(1, len(piece)):])
	}
	match := regexp.MustCompile(`name="` + name + `"[^>]* regnum="(\d+)"`).FindStringSubmatch(description.String())
	if match == nil {
		g.t.Fatalf("QEMU describes no register %s", name)
	}
	return Decode[int](g.t, match[1])
}

// SystemRegister reads a register of an arm64 node's CPUs from the emulator, which owes nothing to
// the code under test.
func (n *Node) SystemRegister(name string, cpus ...int) (values []uint64) {
	n.t.Helper()
	conn, err := net.Dial("unix", emulatorFile("gdb.sock"))
	if err != nil {
		n.t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(Patience))
	g := gdbStub{n.t, conn, bufio.NewReader(conn)}
	number := g.registerNumber(name)
	for _, cpu := range cpus {
		Equal(n.t, "choosing the CPU", g.ask("Hg%x", cpu+1), "OK")
		reply := g.ask("p%x", number)
		value, err := hex.DecodeString(reply)
		if err != nil || len(value) != 8 {
			n.t.Fatalf("%s of CPU %d is %q", name, cpu, reply)
		}
		values = append(values, binary.LittleEndian.Uint64(value))
	}
	Equal(n.t, "resuming the node", g.ask("D"), "OK")
	return values
}
