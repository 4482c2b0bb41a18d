// Package integration tests the SDK against real clusters, started from the program that POSTERN_PROGRAM names.
package integration

import (
	"log"
	"os"
	"testing"
)

// local is in local mode, and is shared by the tests that leave its nodes alone.
var local *cluster

func TestMain(m *testing.M) {
	if url := os.Getenv(stuckWorkerVariable); url != "" {
		log.Fatal(runStuckWorker(url))
	}

	var err error
	if local, err = startCluster(); err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if status != 0 {
		log.Print(local.logTail())
	}
	if err := local.stop(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}
