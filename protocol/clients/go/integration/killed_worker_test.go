package integration

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"postern.invalid/postern"
)

// stuckWorkerVariable holds a node's URL, and makes the test program a worker of the topic in its argument.
const stuckWorkerVariable = "STUCK_WORKER_URL"

// runStuckWorker prints the id of its first message, and never finishes it.
func runStuckWorker(url string) error {
	options := postern.SubscriptionOptions{Visibility: 2 * time.Second}
	return postern.NewClient(url).Subscribe(os.Args[1], options, func(message postern.Message) error {
		fmt.Println(message.ID)
		// Standard input closes only when the tests end, so this process cannot outlive them.
		_, err := io.Copy(io.Discard, os.Stdin)
		panic(fmt.Sprint("the worker was never killed: ", err))
	})
}

func TestAWorkerKilledMidMessageLosesNothing(t *testing.T) {
	t.Parallel()
	topic := newTopic(t)
	for _, payload := range []string{"first", "second"} {
		must(t, local.nodes[0].client().Publish(topic, []byte(payload)))
	}

	heldID := killWorkerMidMessage(t, local.nodes[1], topic)

	deliveries := startWorker(t, local.nodes[2].client(), topic, postern.SubscriptionOptions{}, nil)
	byPayload := map[string]delivery{}
	for range 2 {
		arrival := next(t, deliveries)
		byPayload[string(arrival.Payload)] = arrival
	}
	wantEqual(t, "the number of different messages", len(byPayload), 2)
	wantEqual(t, "the held message's id", byPayload["first"].ID, heldID)
	wantEqual(t, "the held message's retry count", byPayload["first"].RetryCount, 1)
	wantEqual(t, "the other message's retry count", byPayload["second"].RetryCount, 0)
}

func killWorkerMidMessage(t *testing.T, n node, topic string) (heldID string) {
	program, err := os.Executable()
	must(t, err)
	worker := exec.CommandContext(testContext(t), program, topic)
	worker.Env = append(os.Environ(), stuckWorkerVariable+"="+n.http)
	worker.Stderr = os.Stderr
	_, err = worker.StdinPipe()
	must(t, err)
	output, err := worker.StdoutPipe()
	must(t, err)
	must(t, worker.Start())

	_, err = fmt.Fscanln(output, &heldID)
	must(t, err)
	must(t, worker.Process.Kill())
	wantEqual(t, "the worker's end", fmt.Sprint(worker.Wait()), "signal: killed")
	return heldID
}
