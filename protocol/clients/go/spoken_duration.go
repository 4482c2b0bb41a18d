package postern

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A spokenDuration is in a schedule's form, such as "2days 1h 30m", which [time.ParseDuration] cannot read.
type spokenDuration time.Duration

// The broker's year has 365.25 days, and its month 30.44.
var longUnits = map[string]time.Duration{
	"year":  31_557_600 * time.Second,
	"month": 2_630_016 * time.Second,
	"day":   24 * time.Hour,
}

func (d spokenDuration) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%ds %dns", time.Duration(d)/time.Second, time.Duration(d)%time.Second), nil
}

func (d *spokenDuration) UnmarshalText(text []byte) error {
	*d = 0
	for _, term := range strings.Fields(string(text)) {
		length, err := parseTerm(term)
		if err != nil {
			return err
		}
		*d += spokenDuration(length)
	}
	return nil
}

func parseTerm(term string) (time.Duration, error) {
	for name, unit := range longUnits {
		if digits, found := strings.CutSuffix(strings.TrimSuffix(term, "s"), name); found {
			count, err := strconv.Atoi(digits)
			return time.Duration(count) * unit, err
		}
	}
	return time.ParseDuration(term)
}
