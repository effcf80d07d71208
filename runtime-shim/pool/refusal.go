package pool

import (
	"errors"

	"golang.org/x/sys/unix"
)

// refusal is a failure that the module has explained.
type refusal struct {
	text  string
	cause error
}

func (r refusal) Error() string { return r.text }

func (r refusal) Is(target error) bool {
	return target == ErrBusy && errors.Is(r.cause, unix.EBUSY)
}

func explained(action string, cause error, explanation []byte) error {
	text := unix.ByteSliceToString(explanation)
	if text == "" {
		text = cause.Error()
	}
	return refusal{text: "cannot " + action + ": " + text, cause: cause}
}
