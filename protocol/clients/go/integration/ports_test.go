package integration

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
)

// Ports come from below the kernel's own range, where no outgoing connection can take one meanwhile.
const lowestPort, highestPort = 10_000, 32_000

var listeners = []string{"native", "amqp", "http", "management", "metrics", "peer"}

// freeAddressFlags gives each listener a run of free ports, since node N takes each port plus N-1.
func freeAddressFlags() ([]string, error) {
	for range 100 {
		first := lowestPort + rand.IntN(highestPort-lowestPort)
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
