// Package seam lets this module's tests and chaos runs give a client a clock of their own, without
// adding to the public API.
package seam

import "time"

// WithClock returns a redlock.Option that replaces time.Now. Package redlock sets it.
var WithClock func(now func() time.Time) any
