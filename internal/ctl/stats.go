package ctl

import (
	"encoding/json"
	"strings"

	"github.com/quiver-cache/quiver/internal/textconn"
)

// PrintStats writes a group as a table, or as one object.
func PrintStats(c *textconn.Conn, out Output, group []string) error {
	stats, err := c.Stats(group...)
	if err != nil {
		return err
	}
	object, rows := map[string]any{}, [][]string{}
	for _, stat := range stats {
		rows = append(rows, []string{stat.Name, stat.Value})
		object[stat.Name] = stat.Value
		// A key or a version stays a string, whatever it looks like.
		if textconn.IsNumber(stat.Value) && !strings.HasSuffix(stat.Name, ":key") && !strings.HasSuffix(stat.Name, "version") {
			object[stat.Name] = json.Number(stat.Value)
		}
	}
	return out.Result(object, rows...)
}
