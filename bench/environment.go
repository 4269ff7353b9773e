package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
)

var (
	statedModules = regexp.MustCompile(`/go-redis/|/rueidis$|/redsync/|/redislock$|/etcd/client/v3$|/otel/sdk/metric$`)
	processorName = regexp.MustCompile(`(?m)^model name\s*: (.+)$`)
)

// newReport describes the machine, the servers and the versions.
func newReport(ctx context.Context, bed *testbed) (report, error) {
	info, err := bed.nodes[0].InfoMap(ctx, "server").Result()
	if err != nil {
		return report{}, fmt.Errorf("read the server's version: %w", err)
	}
	rep := report{
		Platform: fmt.Sprintf("%s/%s, %d CPUs", runtime.GOOS, runtime.GOARCH, runtime.NumCPU()),
		Servers:  fmt.Sprintf("%d nodes given with --nodes", bed.base),
		Versions: map[string]string{"go": runtime.Version(), "redis": info["Server"]["redis_version"]},
	}
	if bed.cluster != nil {
		rep.Servers = fmt.Sprintf("%d nodes on loopback, sharing the CPUs with the clients", bed.base)
		if printed, err := output(exec.CommandContext(ctx, "etcd", "--version")); err == nil {
			line, _, _ := strings.Cut(printed, "\n")
			rep.Versions["etcd"] = strings.TrimPrefix(line, "etcd Version: ")
		}
	}
	processors, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if name := processorName.FindSubmatch(processors); name != nil {
		rep.Platform += fmt.Sprintf(" (%s)", name[1])
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if statedModules.MatchString(dep.Path) {
				rep.Versions[dep.Path] = dep.Version
			}
		}
	}
	return rep, nil
}
