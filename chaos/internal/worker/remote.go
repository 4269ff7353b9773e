package worker

import (
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"os/signal"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/redlock/redlock/internal/process"
)

// A worker process is this program run again with childVariable set. It speaks net/rpc on its standard
// input and output.
const childVariable = "REDLOCK_CHAOS_WORKER"

const startLimit = 30 * time.Second

// Remote is a worker in a process of its own.
type Remote struct {
	*process.Process
	calls *rpc.Client
}

// stream joins two one-way pipes.
type stream struct {
	io.ReadCloser
	io.Writer
}

// Spawn starts a worker process. This program must call Serve when IsChild.
func Spawn(settings Settings) (*Remote, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"=1"), os.Stderr
	orders, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	outcomes, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	child, err := process.Start(cmd)
	if err != nil {
		return nil, err
	}
	r := &Remote{child, rpc.NewClient(stream{outcomes, orders})}
	defer time.AfterFunc(startLimit, child.Kill).Stop()
	if err := r.calls.Call("Worker.Open", settings, new(bool)); err != nil {
		r.Close()
		return nil, fmt.Errorf("start a worker process: %w", err)
	}
	return r, nil
}

// Do passes the order to the process.
func (r *Remote) Do(order Order) (outcome Outcome, err error) {
	err = r.calls.Call("Worker.Do", order, &outcome)
	return outcome, err
}

// Close kills the process.
func (r *Remote) Close() {
	r.Kill()
	r.calls.Close()
}

// IsChild reports whether Spawn started this process.
func IsChild() bool { return os.Getenv(childVariable) != "" }

// Opener makes the locker that settings name.
type Opener func(nodes []*redis.Client, settings Settings) (Locker, error)

// Serve takes orders until the parent has gone.
func Serve(open Opener) error {
	signal.Ignore(os.Interrupt) // Ctrl-C reaches the parent too, which cleans up in order
	logging.Disable()
	server := rpc.NewServer()
	if err := server.RegisterName("Worker", &service{open: open}); err != nil {
		return err
	}
	server.ServeConn(stream{os.Stdin, os.Stdout})
	return nil
}

// service has the methods that Remote calls.
type service struct {
	open   Opener
	worker Worker
}

func (s *service) Open(settings Settings, _ *bool) error {
	var nodes []*redis.Client
	for _, addr := range settings.Addrs {
		nodes = append(nodes, redis.NewClient(&redis.Options{Addr: addr, ContextTimeoutEnabled: true}))
	}
	locker, err := s.open(nodes, settings)
	if err == nil {
		s.worker = Local(locker, settings)
	}
	return err
}

func (s *service) Do(order Order, outcome *Outcome) (err error) {
	if s.worker == nil {
		return errors.New("the worker is not open")
	}
	*outcome, err = s.worker.Do(order)
	return err
}
