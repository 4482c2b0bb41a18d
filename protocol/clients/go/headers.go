package postern

import (
	"net/http"
	"strings"
	"unicode"
)

// The broker keeps only the headers that have this prefix.
const headerPrefix = "X-Mq-"

// headerName gives "trace" and "X-MQ-Trace" the one form in which the broker returns them.
func headerName(name string) string {
	return headerPrefix + strings.TrimPrefix(http.CanonicalHeaderKey(name), headerPrefix)
}

// These two checks come first because net/http's own refusal looks like a node's failure.

func isHeaderName(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r)
	})
}

func isHeaderValue(value string) bool {
	return !strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && r != '\t' })
}
