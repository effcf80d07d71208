package vm

import (
	"encoding/binary"
	"errors"
	"net"
	"sync/atomic"
)

const (
	// frameHeaderSize is ttrpc's. A header starts with the size of what follows it.
	frameHeaderSize = 10
	// spareFrames is how many frames a guest may send beyond one for each request.
	spareFrames = 100
)

var errUnasked = errors.New("the guest's agent keeps answering requests that were never made")

// metered is a connection to an agent that fails once the agent says too much, because ttrpc's
// client logs every frame that it has not asked for.
type metered struct {
	net.Conn
	fail           func(error)
	sent, received frameCounter
}

func (m *metered) Write(data []byte) (int, error) {
	m.sent.scan(data)
	return m.Conn.Write(data)
}

func (m *metered) Read(data []byte) (int, error) {
	size, err := m.Conn.Read(data)
	m.received.scan(data[:size])
	if m.received.count.Load() > m.sent.count.Load()+spareFrames {
		m.fail(errUnasked)
		return 0, errUnasked
	}
	return size, err
}

// frameCounter follows one direction of a connection.
type frameCounter struct {
	count  atomic.Int64
	header []byte // As much of the next header as has passed.
	body   int    // How much of the last frame is still to come.
}

func (c *frameCounter) scan(data []byte) {
	for len(data) > 0 {
		skipped := min(c.body, len(data))
		c.body, data = c.body-skipped, data[skipped:]
		taken := min(frameHeaderSize-len(c.header), len(data))
		c.header, data = append(c.header, data[:taken]...), data[taken:]
		if len(c.header) == frameHeaderSize {
			c.body, c.header = int(binary.BigEndian.Uint32(c.header)), c.header[:0]
			c.count.Add(1)
		}
	}
}
