package integration

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// Ports come from below the kernel's own range, where no outgoing connection can take one meanwhile,
// and from below those of the repository's other tests.
const lowestPort, blockSize, blockCount = 10_000, 32, 180

// reservations keeps the last port of each block in use, so that no other test picks the block before its nodes listen.
var reservations sync.Map

var listeners = []string{"native", "amqp", "mqtt", "stomp", "http", "management", "metrics", "peer"}

// freeAddressFlags gives each listener a run of free ports, since node N takes each port plus N-1.
func freeAddressFlags() ([]string, error) {
	for range 100 {
		first := lowestPort + blockSize*rand.IntN(blockCount)
		reservation, err := net.Listen("tcp", loopback(first+blockSize-1))
		if err != nil {
			continue
		}
		reservations.Store(first, reservation)
		if !areFree(first, len(listeners)*nodeCount) {
			continue
		}
		var flags []string
		for index, name := range listeners {
			flags = append(flags, "--"+name+"-addr", loopback(first+index*nodeCount))
		}
		return flags, nil
	}
	return nil, errors.New("found no run of free ports")
}

func areFree(first, count int) bool {
	for port := first; port < first+count; port++ {
		listener, err := net.Listen("tcp", loopback(port))
		if err != nil {
			return false
		}
		listener.Close()
	}
	return true
}

func loopback(port int) string {
	return fmt.Sprintf("127.0.0.1:%d", port)
}
