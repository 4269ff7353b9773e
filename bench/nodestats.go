package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The figures here are those of the first node, which no fault strikes.

// clientCommands cannot be called from a script, or never are.
var clientCommands = []string{
	"eval", "evalsha", "fcall", "script", "subscribe", "unsubscribe", "psubscribe", "punsubscribe", "ping", "hello", "client",
}

// requests counts the commands that clients have sent. Redis counts the commands that scripts run
// along with those, so only clientCommands and the contestant's plainCommands are added up.
func (b *testbed) requests(ctx context.Context, c contestant) (int, error) {
	info, err := b.nodes[0].InfoMap(ctx, "commandstats").Result()
	if err != nil {
		return 0, err
	}
	total := 0
	for key, stats := range info["Commandstats"] { // cmdstat_client|setinfo: calls=2,usec=...
		command, _, _ := strings.Cut(strings.TrimPrefix(key, "cmdstat_"), "|")
		if !slices.Contains(clientCommands, command) && !slices.Contains(c.plainCommands, command) {
			continue
		}
		field, _, _ := strings.Cut(strings.TrimPrefix(stats, "calls="), ",")
		calls, err := strconv.Atoi(field)
		if err != nil {
			return 0, fmt.Errorf("INFO commandstats, %s: %w", key, err)
		}
		total += calls
	}
	return total, nil
}

// nodeCPUSeconds is the processor time that the node has used.
func (b *testbed) nodeCPUSeconds(ctx context.Context) (float64, error) {
	user, system, err := b.infoPair(ctx, "CPU", "used_cpu_user", "used_cpu_sys")
	return user + system, err
}

// nodeBytes is the node's memory without its connections' buffers, which it trims at its own pace.
func (b *testbed) nodeBytes(ctx context.Context) (float64, error) {
	used, buffers, err := b.infoPair(ctx, "Memory", "used_memory", "mem_clients_normal")
	return used - buffers, err
}

func (b *testbed) infoPair(ctx context.Context, section, first, second string) (float64, float64, error) {
	info, err := b.nodes[0].InfoMap(ctx, section).Result()
	if err != nil {
		return 0, 0, err
	}
	var values [2]float64
	for i, field := range []string{first, second} {
		if values[i], err = strconv.ParseFloat(info[section][field], 64); err != nil {
			return 0, 0, fmt.Errorf("INFO %s, %s: %w", section, field, err)
		}
	}
	return values[0], values[1], nil
}
