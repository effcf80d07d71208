package harness

import (
	"encoding/json"
	"fmt"
	"net"
	"time"
)

// qmp gives a command to the first node's emulator, and returns the result as JSON.
func (n *Node) qmp(command string, arguments Object) string {
	n.t.Helper()
	conn, err := net.Dial("unix", emulatorFile("qmp.sock"))
	if err != nil {
		n.t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(Patience))
	fmt.Fprintln(conn, `{"execute": "qmp_capabilities"}`)
	err = json.NewEncoder(conn).Encode(Object{"execute": command, "arguments": arguments, "id": command})

	var reply struct {
		ID            string
		Return, Error json.RawMessage
	}
	for replies := json.NewDecoder(conn); err == nil && reply.ID == ""; {
		err = replies.Decode(&reply)
	}
	if err != nil || reply.Error != nil {
		n.t.Fatalf("QEMU did not obey %s: %v %s", command, err, reply.Error)
	}
	return string(reply.Return)
}

// Reset presses the node's reset button, which keeps its memory, and waits for it to answer again.
func (n *Node) Reset() {
	n.t.Helper()
	const bootID = `cat /proc/sys/kernel/random/boot_id`
	n.Spoil()
	before, _ := n.Inspect(`sync; ` + bootID)
	n.qmp("set-action", Object{"reboot": "reset"})
	n.qmp("system_reset", Object{})
	Within(n.t, bootPatience, func() error {
		if now, err := n.Inspect(bootID); err != nil || now == before {
			return fmt.Errorf("the node has not booted again: %s", now)
		}
		return nil
	})
}
