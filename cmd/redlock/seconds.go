package main

import (
	"errors"
	"strings"
	"time"
)

// seconds is a flag for a duration that, as in flock, may also be a bare number of seconds.
type seconds time.Duration

// secondsIn returns such a flag that is kept in d.
func secondsIn(d *time.Duration, initial time.Duration) *seconds {
	*d = initial
	return (*seconds)(d)
}

func (s *seconds) Set(text string) error {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return errors.New("want seconds such as 2.5, or a duration such as 1m30s")
	}
	*s = seconds(d)
	return nil
}

func (s *seconds) String() string {
	if *s == 0 {
		return "0" // which help takes for no default
	}
	return time.Duration(*s).String()
}

func (*seconds) Type() string { return "duration" }
