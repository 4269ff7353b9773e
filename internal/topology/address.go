package topology

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ParseAddress reads host:port, or a redis, rediss, valkey, valkeys or unix URL. Its errors quote
// nothing of the address: in a malformed one, any part may be the password.
func ParseAddress(address string) (*redis.Options, error) {
	address = strings.TrimSpace(address)
	if address == "" {
		return nil, errors.New("is empty")
	}
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		scheme, rest = "redis", address
	}
	scheme = strings.Replace(strings.ToLower(scheme), "valkey", "redis", 1)
	if scheme != "redis" && scheme != "rediss" && scheme != "unix" {
		return nil, errors.New("has an unknown scheme; use redis://, rediss://, valkey://, unix:// or host:port")
	}
	const escapeAdvice = "special characters in a password must be percent-encoded"
	parsed, err := url.Parse(scheme + "://" + rest)
	if err != nil || parsed.Fragment != "" || scheme != "unix" && strings.Contains(parsed.Path+parsed.RawQuery, "@") {
		return nil, errors.New("is not a valid URL or host:port; " + escapeAdvice)
	}
	if scheme != "unix" {
		if err := checkHost(parsed, isURL); err != nil {
			return nil, err
		}
	}
	options, err := redis.ParseURL(parsed.String())
	if err != nil {
		return nil, errors.New("has a bad path, database number or query option; " + escapeAdvice)
	}
	return options, nil
}

// secure gives a parsed address the caller's TLS settings, and keeps its host as the name to check.
func secure(options *redis.Options, private *tls.Config) error {
	if options.TLSConfig == nil {
		return errors.New("would not use TLS, though TLS settings were given; write it as rediss://host:port")
	}
	host := options.TLSConfig.ServerName
	options.TLSConfig = private.Clone()
	options.TLSConfig.ServerName = cmp.Or(private.ServerName, host)
	return nil
}

// checkHost refuses what go-redis would quietly turn into localhost:6379.
func checkHost(parsed *url.URL, portOptional bool) error {
	if parsed.Hostname() == "" {
		return errors.New("has no host")
	}
	if strings.Contains(parsed.Host, ",") {
		return errors.New("names several hosts; give each node on its own")
	}
	if parsed.Port() == "" && portOptional && !strings.HasSuffix(parsed.Host, ":") {
		return nil
	}
	if port, err := strconv.ParseUint(parsed.Port(), 10, 16); err != nil || port == 0 {
		return fmt.Errorf("needs a port from 1 to %d, as in host:6379", 1<<16-1)
	}
	return nil
}
