package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/redlock/redlock/internal/freeport"
	"github.com/redlock/redlock/internal/process"
)

const etcdNodes = 3

// An etcdSetup is one way of running etcd and reaching it.
type etcdSetup struct {
	dataRoot   string // empty for the system's temporary directory
	leaderOnly bool
}

// obstacle says why etcd cannot be measured in this setup, if it cannot.
func (s etcdSetup) obstacle(ownServers bool) string {
	if ownServers {
		return "etcd, which would run on this machine and not beside --nodes"
	}
	for _, program := range []string{"etcd", "etcdctl"} {
		if _, err := exec.LookPath(program); err != nil {
			return "etcd, because " + program + " is not on the PATH"
		}
	}
	if _, err := os.Stat(s.dataRoot); s.dataRoot != "" && err != nil {
		return "etcd in memory, because there is no " + s.dataRoot
	}
	return ""
}

type etcdCluster struct {
	dir       string
	members   []*process.Process
	endpoints []string
}

// etcdEndpoints starts the setup's cluster unless it is running.
func (b *testbed) etcdEndpoints(ctx context.Context, setup etcdSetup) ([]string, error) {
	if b.etcd[setup] == nil {
		cluster := &etcdCluster{}
		if err := cluster.start(setup.dataRoot); err != nil {
			cluster.stop()
			return nil, fmt.Errorf("start etcd: %w", err)
		}
		b.etcd[setup] = cluster
	}
	endpoints := b.etcd[setup].endpoints
	leader, err := awaitLeader(ctx, endpoints)
	if setup.leaderOnly {
		endpoints = []string{leader}
	}
	return endpoints, err
}

func (b *testbed) stopEtcd() {
	for _, cluster := range b.etcd {
		cluster.stop()
	}
	clear(b.etcd)
}

func (c *etcdCluster) start(dataRoot string) (err error) {
	if c.dir, err = os.MkdirTemp(dataRoot, "redlock-bench-etcd-"); err != nil {
		return err
	}
	urls, err := freeURLs(2 * etcdNodes)
	if err != nil {
		return err
	}
	c.endpoints = urls[:etcdNodes]
	peerURLs := urls[etcdNodes:]
	var roster []string
	for i, url := range peerURLs {
		roster = append(roster, fmt.Sprintf("%d=%s", i, url))
	}
	for i, endpoint := range c.endpoints {
		name := strconv.Itoa(i)
		member, err := process.Start(exec.Command("etcd", "--name", name, "--data-dir", filepath.Join(c.dir, name),
			"--listen-client-urls", endpoint, "--advertise-client-urls", endpoint,
			"--listen-peer-urls", peerURLs[i], "--initial-advertise-peer-urls", peerURLs[i],
			"--initial-cluster", strings.Join(roster, ",")))
		if err != nil {
			return err
		}
		c.members = append(c.members, member)
	}
	return nil
}

func (c *etcdCluster) stop() {
	for _, member := range c.members {
		member.Kill()
	}
	_ = os.RemoveAll(c.dir) // a temporary directory
}

func freeURLs(n int) (urls []string, err error) {
	for range n {
		listener, err := freeport.Listen()
		if err != nil {
			return nil, err
		}
		defer listener.Close() // not before the rest are chosen, so that they differ
		urls = append(urls, "http://"+listener.Addr().String())
	}
	return urls, nil
}

// awaitLeader returns the leader's endpoint once every member answers.
func awaitLeader(ctx context.Context, endpoints []string) (leader string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	client, err := dialEtcd(endpoints)
	if err != nil {
		return "", err
	}
	defer client.Close()
	for leader == "" {
		for _, endpoint := range endpoints {
			status, err := client.Status(ctx, endpoint)
			if err != nil {
				return "", fmt.Errorf("wait for etcd's leader: %w", err)
			}
			if status.Leader == status.Header.MemberId {
				leader = endpoint
			}
		}
		pause(ctx, 10*time.Millisecond)
	}
	return leader, nil
}

func dialEtcd(endpoints []string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
}

// An etcdLocker has a session for each caller: mutexes that share one do not exclude each other.
type etcdLocker struct {
	client *clientv3.Client
	idle   chan *concurrency.Session
}

func openEtcd(endpoints []string, callers int) (locker, error) {
	client, err := dialEtcd(endpoints)
	if err != nil {
		return nil, err
	}
	l := etcdLocker{client, make(chan *concurrency.Session, callers)}
	var group errgroup.Group
	for range callers {
		group.Go(func() error {
			session, err := concurrency.NewSession(client)
			if err == nil {
				l.idle <- session
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l etcdLocker) Lock(ctx context.Context, name string) (lease, error) {
	session := <-l.idle
	mutex := concurrency.NewMutex(session, name)
	if err := mutex.Lock(ctx); err != nil {
		l.idle <- session
		return nil, err
	}
	return unlocker(func(ctx context.Context) error {
		defer func() { l.idle <- session }()
		return mutex.Unlock(ctx)
	}), nil
}

// Close leaves the sessions to expire: revoking them is not unlock work.
func (l etcdLocker) Close() error {
	if err := l.client.Close(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
