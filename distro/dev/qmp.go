package dev

import (
	"encoding/json"
	"fmt"
	"net"
	"time"
)

// qmp is a connection to QEMU's machine protocol, QMP. QEMU serves one at a time.
type qmp struct {
	net.Conn
	decoder *json.Decoder
}

func dialQMP(path string) (*qmp, error) {
	conn, err := net.Dial("unix", path)
	if err != nil {
		return nil, err
	}
	m := &qmp{conn, json.NewDecoder(conn)}
	if err := m.call("qmp_capabilities", struct{}{}, new(any)); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("QEMU's monitor does not answer; is another command using it? %w", err)
	}
	return m, nil
}

func (m *qmp) call(command string, arguments, result any) error {
	_ = m.SetDeadline(time.Now().Add(time.Minute))
	if err := json.NewEncoder(m).Encode(map[string]any{"execute": command, "arguments": arguments}); err != nil {
		return err
	}
	// The greeting and events have neither field.
	for {
		var reply struct {
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		switch err := m.decoder.Decode(&reply); {
		case err != nil:
			return err
		case reply.Error != nil:
			return fmt.Errorf("QEMU refused %s: %s", command, reply.Error.Desc)
		case reply.Return != nil:
			return json.Unmarshal(reply.Return, result)
		}
	}
}

// setLog chooses what QEMU logs.
func (m *qmp) setLog(items string) error {
	var complaint string
	if err := m.call("human-monitor-command", map[string]string{"command-line": "log " + items}, &complaint); err != nil {
		return err
	}
	if complaint != "" {
		return fmt.Errorf("QEMU refused to log %s: %s", items, complaint)
	}
	return nil
}

// cpuThreads returns the id of each CPU's thread, in the order of the CPUs.
func (m *qmp) cpuThreads() ([]int, error) {
	var cpus []struct {
		Index  int `json:"cpu-index"`
		Thread int `json:"thread-id"`
	}
	if err := m.call("query-cpus-fast", struct{}{}, &cpus); err != nil {
		return nil, err
	}
	threads := make([]int, len(cpus))
	for _, cpu := range cpus {
		threads[cpu.Index] = cpu.Thread
	}
	return threads, nil
}
