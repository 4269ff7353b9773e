//go:build !unix

package process

import (
	"errors"
	"fmt"
)

// SetFrozen is not available without SIGSTOP.
func (*Process) SetFrozen(bool) error {
	return fmt.Errorf("freezing a process needs SIGSTOP: %w", errors.ErrUnsupported)
}
