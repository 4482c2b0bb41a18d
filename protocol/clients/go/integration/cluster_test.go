package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"postern.invalid/postern"
)

const (
	nodeCount       = 3
	clusterPatience = 2 * time.Minute
	logTailBytes    = 16 << 10
)

// A cluster is one `postern dev`.
type cluster struct {
	nodes     []node
	folder    string
	dev       *exec.Cmd
	terminate context.CancelFunc
}

type node struct {
	pid              int
	http, management string
	// password is the administrator's, and is empty in local mode.
	password string
}

func (n node) client(options ...postern.Option) *postern.Client {
	quiet := postern.WithLogger(slog.New(slog.NewTextHandler(io.Discard, nil)))
	return postern.NewClient(n.http, append(options, quiet)...)
}

// securedCluster starts a cluster that needs a login, and that lasts as long as the test.
func securedCluster(t *testing.T) *cluster {
	t.Helper()
	c, err := startCluster("POSTERN_ADMIN_PASSWORD=" + adminPassword)
	must(t, err)
	for index := range c.nodes {
		c.nodes[index].password = adminPassword
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.logTail())
		}
		must(t, c.stop())
	})
	return c
}

func startCluster(variables ...string) (*cluster, error) {
	program := os.Getenv("POSTERN_PROGRAM")
	if program == "" {
		return nil, errors.New("set POSTERN_PROGRAM to the absolute path of the postern program")
	}
	addresses, err := freeAddressFlags()
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "postern-go-")
	if err != nil {
		return nil, err
	}

	ctx, terminate := context.WithCancel(context.Background())
	arguments := append([]string{"dev", "--nodes", fmt.Sprint(nodeCount), "--data-dir", folder}, addresses...)
	dev := exec.CommandContext(ctx, program, arguments...)
	// The developer's own settings could point the cluster at a database that matters.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "POSTERN_") })
	dev.Env = append(inherited, variables...)
	dev.SysProcAttr = endWithParent()
	dev.Cancel = func() error { return dev.Process.Signal(syscall.SIGTERM) }
	dev.WaitDelay = clusterPatience

	c := &cluster{folder: folder, dev: dev, terminate: terminate}
	if err := c.launch(); err != nil {
		return nil, errors.Join(err, errors.New(c.logTail()), c.stop())
	}
	return c, nil
}

func (c *cluster) launch() error {
	log, err := os.Create(c.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	c.dev.Stderr = log
	banner, err := c.dev.StdoutPipe()
	if err != nil {
		return err
	}
	if err := c.dev.Start(); err != nil {
		return err
	}
	defer time.AfterFunc(clusterPatience, c.terminate).Stop()
	c.nodes, err = readBanner(banner)
	return err
}

// stop fails unless `postern dev` was still running, and exits with 0.
func (c *cluster) stop() error {
	c.terminate()
	err := c.dev.Wait()
	if errors.Is(err, context.Canceled) {
		return os.RemoveAll(c.folder)
	}
	return errors.Join(fmt.Errorf("postern dev did not stop cleanly: %v", err), os.RemoveAll(c.folder))
}

// sql runs statements in the cluster's database, and returns their rows.
func (c *cluster) sql(ctx context.Context, statements string) (string, error) {
	socketFolder := filepath.Join(c.folder, "postgresql", "server")
	psql := exec.CommandContext(ctx, "psql", "-XqAt", "-h", socketFolder, "-p", "5432", "-U", "postern", "-d", "postgres", "-c", statements)
	output, err := psql.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("psql: %w: %s", err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

func (c *cluster) logPath() string {
	return filepath.Join(c.folder, "dev.log")
}

func (c *cluster) logTail() string {
	tail, err := exec.Command("tail", "-c", fmt.Sprint(logTailBytes), c.logPath()).Output()
	if err != nil {
		return "cannot read the cluster's log: " + err.Error()
	}
	return "the cluster's log ends:\n" + string(tail)
}
