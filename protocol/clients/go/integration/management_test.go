package integration

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"testing"
)

const adminPassword = "password-of-a-test-cluster"

type object = map[string]any

// create calls the management API as the administrator, and returns the body of its 201.
func (n node) create(t *testing.T, method, path string, body object) []byte {
	t.Helper()
	encoded, err := json.Marshal(body)
	must(t, err)
	request, err := http.NewRequestWithContext(testContext(t), method, n.management+path, bytes.NewReader(encoded))
	must(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("guest", cmp.Or(n.password, "guest"))
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 16<<10))
	must(t, err)
	if response.StatusCode != http.StatusCreated {
		t.Fatalf("%s %s answered %s", method, path, response.Status)
	}
	return answer
}

func (n node) createKey(t *testing.T, user string) string {
	t.Helper()
	var created struct{ Key string }
	must(t, json.Unmarshal(n.create(t, http.MethodPost, "/api/keys", object{"user": user, "name": t.Name()}), &created))
	return created.Key
}
