package redlockotel_test

import (
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"

	"github.com/redlock/redlock"
	"github.com/redlock/redlock/redlockotel"
)

// openMonitored returns a client, and the handler that serves its metrics to Prometheus.
func openMonitored(nodes []string) (*redlock.Client, http.Handler, error) {
	registry := prometheus.NewRegistry()
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	if err != nil {
		return nil, nil, err
	}
	observer, err := redlockotel.New(
		redlockotel.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter))),
		redlockotel.WithClientName("shop"),
		redlockotel.WithNameGroups(func(name string) string {
			group, _, _ := strings.Cut(name, ":") // "order:1234" counts as "order"
			return group
		}),
	)
	if err != nil {
		return nil, nil, err
	}
	client, err := redlock.Open(nodes, redlock.WithObserver(observer), redlock.WithThresholds(5*time.Second, time.Minute))
	return client, promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), err
}

func Example() {
	client, metrics, err := openMonitored([]string{"localhost:7001", "localhost:7002", "localhost:7003"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	http.Handle("/metrics", metrics)
	log.Print(http.ListenAndServe("localhost:9464", nil))
}
