package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// readBanner waits for the table that `postern dev` prints once every node is ready.
func readBanner(output io.Reader) ([]node, error) {
	var header []string
	var nodes []node
	for lines := bufio.NewScanner(output); lines.Scan(); {
		cells := strings.Fields(lines.Text())
		if !slices.Contains(header, "pid") {
			header = cells
			continue
		}
		node, err := parseRow(header, cells)
		if err != nil {
			return nil, err
		}
		if nodes = append(nodes, node); len(nodes) == nodeCount {
			return nodes, nil
		}
	}
	return nil, errors.New("postern dev ended before it listed its nodes")
}

func parseRow(header, cells []string) (node, error) {
	row := map[string]string{}
	for column := range min(len(header), len(cells)) {
		row[header[column]] = cells[column]
	}
	pid, err := strconv.Atoi(row["pid"])
	if err != nil || pid <= 0 || row["http"] == "" || row["management"] == "" {
		return node{}, fmt.Errorf("a row of the banner lacks pid, http or management: %v", row)
	}
	return node{pid: pid, http: "http://" + row["http"], management: "http://" + row["management"]}, nil
}
