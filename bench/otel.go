package main

import (
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlockotel"
)

// openObserved records metrics in the real SDK. Its reader makes the SDK aggregate them, as for a scrape.
func openObserved(addrs []string, opts ...redlock.Option) (redlockLocker, error) {
	provider := sdk.NewMeterProvider(sdk.WithReader(sdk.NewManualReader()))
	observer, err := redlockotel.New(redlockotel.WithMeterProvider(provider))
	if err != nil {
		return redlockLocker{}, err
	}
	return openRedlock(addrs, append(opts, redlock.WithObserver(observer))...)
}
