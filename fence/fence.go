// Package fence makes a lease's token count at the resource that the lock protects.
//
// No lock can stop a holder that is paused just before it writes. So the resource keeps a mark, the
// highest token it has seen, and refuses a lower one with [ErrStale]. An equal token passes, so one
// lease may read and write many times. [Check] does this in a PostgreSQL transaction; [Get], [Set] and
// [Do] do it for a Redis key.
//
// It is for exclusive leases: readers and permit holders would refuse each other. A bad argument gets
// an error that matches [redlock.ErrInvalid]. docs/fencing.md gives the stored format.
package fence

import (
	"errors"
	"fmt"

	"github.com/redlock/redlock"
)

// ErrStale means that the resource has seen a higher token, so the lock has passed to another holder.
// Nothing was read or written. Trying again with the same token cannot help: take the lock anew.
var ErrStale = errors.New("stale token")

// maxToken is the highest token of any lease. Lua compares numbers exactly up to here.
const maxToken = 1<<53 - 1

func checkToken(token int64) error {
	if token < 1 || token > maxToken {
		return invalid("the token %d is not between 1 and 2^53-1; pass Lease.Token()", token)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", redlock.ErrInvalid, fmt.Sprintf(format, args...))
}

func stale(token, mark int64) error {
	return fmt.Errorf("%w: %d is below %d, which a later holder has used", ErrStale, token, mark)
}

// about names the lock or key that err concerns.
func about(subject string, err error) error {
	return fmt.Errorf("fence %.200q: %w", subject, err)
}
