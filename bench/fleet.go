package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// A fleet is the worker processes of one run.
type fleet []*child

type child struct {
	cmd     *exec.Cmd
	orders  *json.Encoder
	answers *json.Decoder
}

// withFleet spreads the cell's callers over its processes, waits until they
// have warmed up, applies the fault and calls direct. It then stops the
// workers and merges their histories. No process outlives it.
func withFleet(ctx context.Context, t trial, direct func(fleet) error) (history, error) {
	var workers fleet
	ctx, kill := context.WithCancel(ctx)
	defer func() {
		kill()
		for _, p := range workers {
			_ = p.cmd.Wait() // an early exit has already shown as a missing answer
		}
	}()
	count := min(t.Processes, t.Callers)
	for i := range count {
		p, err := startProcess(ctx)
		if err != nil {
			return history{}, fmt.Errorf("start a worker process: %w", err)
		}
		workers = append(workers, p)
		first, next := i*t.Callers/count, (i+1)*t.Callers/count
		j := job{Contestant: t.contestant.name, Addrs: t.addrs, Name: t.prefix + "hot", FirstCaller: first, Callers: next - first}
		j.CountRounds = t.Workload == manyProcesses
		if count > 1 {
			j.ClockOffset = t.Skew*time.Duration(i)/time.Duration(count-1) - t.Skew/2
		}
		if i == 0 && t.cpuProfile != "" {
			j.CPUProfile = t.cpuProfile + ".worker"
		}
		if err := p.orders.Encode(j); err != nil {
			return history{}, err
		}
	}
	for _, p := range workers {
		if err := p.await(&acknowledgement{}); err != nil {
			return history{}, err
		}
	}
	if err := t.begin(); err != nil {
		return history{}, err
	}
	if err := direct(workers); err != nil {
		return history{}, err
	}
	return workers.collect()
}

func startProcess(ctx context.Context) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self)
	cmd.Env = append(os.Environ(), workerEnv+"=1")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &child{cmd, json.NewEncoder(in), json.NewDecoder(out)}, cmd.Start()
}

func (p *child) await(answer any) error {
	if err := p.answers.Decode(answer); err != nil {
		return fmt.Errorf("worker process %d did not answer: %w", p.cmd.Process.Pid, err)
	}
	return nil
}

func (f fleet) tell(o order) error {
	for _, p := range f {
		if err := p.orders.Encode(o); err != nil {
			return fmt.Errorf("worker process %d is gone: %w", p.cmd.Process.Pid, err)
		}
	}
	return nil
}

func (f fleet) collect() (history, error) {
	var all history
	if err := f.tell(stop); err != nil {
		return all, err
	}
	for _, p := range f {
		var part history
		if err := p.await(&part); err != nil {
			return all, err
		}
		all.merge(part)
	}
	return all, nil
}
